# Next season's NDVI for a district or a region between 60 N and 60 S, from sources that need no key.
output: out/modis

# Marsabit, Kenya, as west, south, east, north. A vector file of your own works too.
area: [37.5, 2.0, 38.5, 3.0]

# About 280 m.
grid: {crs: "EPSG:4326", resolution: 0.0025}

time: {start: 2000-03, step: season}

sources:
  modis: {use: modis-13q1}
  chirps: {use: chirps}

layers:
  ndvi: {from: modis.ndvi, reduce: median}
  rain: {from: chirps.rain, reduce: sum}

forecast: {target: ndvi, drivers: [rain], horizon: 4, thresholds: [0.2]}

# For tables and a page of the report for each paddock, name their file and its column of names.
# zones: {path: paddocks.gpkg, id: NAME}

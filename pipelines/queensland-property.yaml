# Next season's cover for a grazing property, from sources that need no key. It works anywhere in Australia.
output: out/property

# A site in the Burdekin catchment. Use your own paddocks: a GeoPackage, GeoJSON, KML or zipped shapefile.
area: [146.35, -20.45, 146.45, -20.35]

grid: {crs: "EPSG:3577", resolution: 30}

# With no `end`, each run adds the seasons that have finished since the last.
time: {start: 1990-03, step: season}

sources:
  dea: {use: dea-fractional-cover}
  silo: {use: silo}

layers:
  # Total cover, trees included. Under trees, the catalog entry tern-ground-cover is better, but needs a key.
  cover: {from: dea.cover, reduce: median}
  rain: {from: silo.rain, reduce: sum}

# Under 50% cover, wind erodes the soil; under 70%, water does.
forecast: {target: cover, drivers: [rain], horizon: 4, thresholds: [50, 70]}

# For tables and a page of the report for each paddock, name their file and its column of names.
# zones: {path: paddocks.gpkg, id: NAME}

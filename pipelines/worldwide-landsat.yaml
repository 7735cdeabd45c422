# Next season's cover for any grazing land between 60 N and 60 S, from sources that need no key.
output: out/landsat

# Laikipia, Kenya, as west, south, east, north. A vector file of your own works too.
area: [36.80, 0.25, 36.90, 0.35]

# With no `crs`, the grid is that of the first Landsat scene.
grid: {resolution: 30}

time: {start: 2000-03, step: season}

sources:
  landsat: {use: pc-landsat}
  chirps: {use: chirps}

layers:
  # The medoid is a real observation, which is what unmixing expects.
  sr: {from: landsat, reduce: medoid}
  # Gives fc_bare, fc_green and fc_nongreen. The model was fitted to Australian field sites.
  fc: {unmix: sr}
  cover: {expr: 100 - fc_bare, units: "%", valid: [0, 100]}
  rain: {from: chirps.rain, reduce: sum}

forecast: {target: cover, drivers: [rain], horizon: 4, thresholds: [50, 70]}

# For tables and a page of the report for each paddock, name their file and its column of names.
# zones: {path: paddocks.gpkg, id: NAME}

# "Can we benchmark annual ground cover maintenance?", at the paper's settings. docs/benchmark.md lists the departures.
# It needs TERN_API_KEY, and the files under data/, which are yours to supply:
#   grazing.gpkg    the grazing land of the region       parcels.gpkg   the parcels to compare, with a column NAME
#   ratings.csv     NAME, and management (good or poor) or condition (A to D)
output: out/cover-benchmark
area: data/grazing.gpkg
grid: {crs: "EPSG:3577", resolution: 30}
time: {start: 1990-03, end: 2021-11, step: season}

sources:
  ground: {use: tern-ground-cover}
  silo: {use: silo}
  awra: {use: awra}
  dem: {use: nasadem}

layers:
  cover: {from: ground.cover}
  rain: {from: silo.rain, reduce: sum}
  tmax: {from: silo.tmax, reduce: mean}
  evaporation: {from: silo.evaporation, reduce: sum}
  vapour_deficit: {from: silo.vapour_deficit, reduce: mean}
  soil_moisture: {from: awra.soil_moisture, reduce: mean}
  elevation: {from: dem.elevation}
  slope: {from: dem.elevation, terrain: slope}
  # The paper also has woody cover, soil colour and other soil maps. Add yours here and to `predictors`.

zones: {path: data/parcels.gpkg, id: NAME}

benchmark:
  method: paper # or leave it out, and name `fire`, `woody` and `land_types` layers, for the default
  target: cover
  season: SON
  train: [1991, 2010]
  score: [2011, 2021]
  points: 125000
  predictors: [rain, tmax, evaporation, vapour_deficit, soil_moisture, elevation, slope]
  ratings: {path: data/ratings.csv, year: 2021}

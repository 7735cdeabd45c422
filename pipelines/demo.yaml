# A simulated grazing landscape, from Landsat scenes to a forecast and a benchmark.
# `covercube demo FOLDER` writes the data that this reads. docs/simulation.md describes them.
output: out
time: {step: season}

sources:
  landsat: {use: pc-landsat, stac: {url: data/catalog.json}, access: null}
  climate:
    grids: data/climate/climate_*.nc
    bands: {rain: rain, tmax: tmax}
  fire: {files: "data/fire/burnt_{time:%Y-%m}.tif", every: season}
  soil: {files: data/sand.tif}
  canopy: {files: data/tree_cover.tif}
  land:
    files: data/land_types.tif
    bands:
      value: {classes: {1: Alluvial flats, 2: Black-soil downs, 3: Red earths, 4: Sandy ridges}}

layers:
  sr: {from: landsat, reduce: medoid}
  fc: {unmix: sr}
  cover: {expr: 100 - fc_bare, units: "%", valid: [0, 100]}
  rain: {from: climate.rain, reduce: sum}
  tmax: {from: climate.tmax, reduce: mean}
  burnt: {from: fire.value, reduce: max}
  sand: {from: soil.value, units: "%"}
  trees: {from: canopy.value, units: "%"}
  land_type: {from: land.value}

zones: {path: data/paddocks.gpkg, id: NAME, group: PROPERTY}

forecast: {target: cover, drivers: [rain], horizon: 4, thresholds: [50, 70]}

benchmark:
  target: cover
  season: SON
  train: [2007, 2018]
  predictors: [rain, tmax, sand, land_type]
  radius_km: 3
  land_types: land_type
  fire: burnt
  woody: trees
  ratings: data/ratings.csv

classify:
  features: [sr, sand]
  step: year
  labels: {path: data/vegetation.tif, period: 2006}
  classes:
    1: {name: Tussock grassland, colour: "#ddcc77"}
    2: {name: Sparse grassland, colour: "#cc6677"}
    3: {name: Open woodland, colour: "#44aa99"}
    4: {name: Forest, colour: "#117733"}
  forest: {trees: 30, depth: 12}
  samples: 20000
  smooth: true
  plots: {path: data/plots.csv, attribute: vegetation, date: date}

change: {of: classes, order: [Forest, Open woodland, Tussock grassland, Sparse grassland]}

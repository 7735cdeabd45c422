# Five temperate grassland types of Inner Mongolia, by decade, at the settings of "Mapping Temperate Grassland
# Dynamics in China Inner Mongolia (1980s-2010s) Using Multi-Source Data and Deep Neural Network".
# Supply the files under data/; docs/classify.md lists the departures.
output: out/grassland-types

area: data/inner_mongolia.gpkg
grid: {crs: "EPSG:4326", resolution: 0.01}  # about 1 km
time: {start: 1980, end: 2019, step: decade}

sources:
  avhrr:  # NOAA's climate data record of surface reflectance
    grids: data/avhrr/*.nc
    last: 1999
    bands:
      red: SREFL_CH1
      nir: SREFL_CH2
      ndvi: {expr: (nir - red) / (nir + red), valid: [-1, 1]}
    mask: {asset: QA, reject_bits: [1, 2, 6, 8, 9]}
  modis:
    use: modis-09a1
    bands:
      ndwi: {expr: (green - nir) / (green + nir), valid: [-1, 1]}
  era5: {use: era5-land, grids: data/era5/*.nc}
  dem: {use: nasadem}
  soil_1980: {files: "data/soil/{asset}_1980.tif", first: 1980, last: 1999, bands: &soil {bulk: bulk, sand: sand, organic: organic}}
  soil_2000: {files: "data/soil/{asset}_2000.tif", first: 2000, last: 2019, bands: *soil}

layers:
  avhrr: {from: avhrr, bands: [red, nir], reduce: mean, by: month, months: &growing [4, 5, 6, 7, 8, 9, 10]}
  modis: {from: modis, bands: [red, nir, blue, green, nir2, swir1, swir2], reduce: mean, by: month, months: *growing}
  ndvi: {from: [avhrr.ndvi, modis.ndvi], reduce: mean}
  ndwi: {from: modis.ndwi, reduce: mean}
  rain: {from: era5.rain, reduce: sum, per: year}
  warmth: {from: era5.temperature, reduce: degree_days, per: year}
  moisture: {expr: rain / (0.1 * warmth)}
  soil_temperature: {from: era5.soil_temperature, reduce: mean}
  elevation: {from: dem.elevation}
  wetness: {from: dem.elevation, terrain: wetness}
  soil: {from: [soil_1980, soil_2000], reduce: mean}

classify:
  match_areas: false  # the paper maps the likeliest class
  classes: {1: Meadow steppe, 2: Typical steppe, 3: Desert steppe, 4: Steppe desert, 5: Desert}
  model: [dnn, lightgbm]
  samples: 1000000
  validation: {split: random, test: 0.3, share: 0.1}  # the score on spatial blocks is reported beside it
  eras:
    avhrr:
      last: 1999
      features: [avhrr, ndvi, rain, warmth, moisture, soil_temperature, elevation, wetness, soil]
      labels: {path: data/grassland_types_1980s.tif, period: 1980}
      dnn: {layers: [256, 128, 64, 32, 16, 16], epochs: 25}
    modis:
      first: 2000
      features: [modis, ndvi, ndwi, rain, warmth, moisture, soil_temperature, elevation, wetness, soil]
      labels: {path: data/grassland_types_2009.tif, period: 2000}
      dnn: {layers: [512, 256, 128, 64, 32, 16, 16], epochs: 20}
      plots: {path: data/quadrats_2021.csv, period: 2010}  # longitude, latitude and class

change:
  of: classes
  order: [Meadow steppe, Typical steppe, Desert steppe, Steppe desert, Desert]

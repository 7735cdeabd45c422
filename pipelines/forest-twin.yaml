# "Forestry digital twin with machine learning in Landsat 7 data" (Jiang et al.), at the paper's settings: yearly
# images from 2001 to 2020 train the twin, and 2021 tests it.
# docs/forecast.md maps the paper to these keys, and lists the departures.
output: out/forest-twin
area: [103.0, 34.3, 103.5, 34.7]  # forest and steppe in Gansu. The paper does not name its reserve: use your own outline
grid: {crs: "EPSG:32648", resolution: 30}
time: {start: 2001, end: 2021, step: year}

sources:
  landsat: {use: pc-landsat, stac: {where: {platform: landsat-7}}}

layers:
  sr: {from: landsat, reduce: median}

forecast:
  target: [sr_blue, sr_green, sr_red, sr_nir, sr_swir1, sr_swir2]
  model: twin
  context: 4
  horizon: 1
  site_size: 128
  test_from: 2021

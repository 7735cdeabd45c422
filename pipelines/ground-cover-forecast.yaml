# "Predicting Ground Cover with Deep Learning Models", at the paper's settings: PredRNN, trained across the
# grazing lands of the Great Barrier Reef catchments. It needs TERN_API_KEY and a GPU.
# docs/forecast.md maps the paper to these keys, and lists the departures.
#
#   --set forecast.model=convlstm                              the paper's other network
#   --set forecast.split=time --set area=SITE.gpkg             site-specific training
#   --set forecast.search=8                                    the random search of its size
output: out/ground-cover-forecast
area: [144.0, -25.0, 149.5, -18.0]  # a box round the Burdekin; an outline of the grazing land makes it much smaller
grid: {crs: "EPSG:3577", resolution: 30}
time: {start: 1987-12, end: 2023-08, step: season}

sources:
  tern: {use: tern-ground-cover}
  silo: {use: silo}
  awra: {use: awra}

layers:
  cover: {from: tern.cover}
  rain: {from: silo.daily_rain, reduce: mean}
  temperature: {from: silo.temperature, reduce: mean}
  soil_moisture: {from: awra.soil_moisture, reduce: mean}
  runoff: {from: awra.runoff, reduce: mean}

forecast:
  target: cover
  drivers: [rain, temperature, soil_moisture, runoff]
  model: predrnn
  context: 8
  horizon: 8
  split: sites
  sites: 100
  site_size: 128
  network: {layers: 3, filters: 64, kernel: 3, batch_norm: true}
  training: {epochs: 500, batch: 4, learning_rate: 0.0001, memory_gb: 6}
  scenarios: [observed]  # the paper's scores are those of "model, observed drivers"
  coarsen: 10

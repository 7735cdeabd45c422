title: SILO climate grids for Australia, 0.05 degrees
grids: https://s3-ap-southeast-2.amazonaws.com/silo-open-data/Official/annual/{asset}/{time:%Y}.{asset}.nc
first: 1889
latency: 3
# Each file is decoded with its own packing and fill, which differ by year. `rain` is monthly; the rest are daily.
bands:
  rain: {asset: monthly_rain, expect: [-1, 5000], valid: [-1, 10000], units: mm}
  daily_rain: {expect: [-1, 1000], valid: [-1, 2000], units: mm}
  tmax: &celsius {asset: max_temp, expect: [-25, 55], valid: [-40, 60], units: degC}
  tmin: {<<: *celsius, asset: min_temp}
  vapour_pressure: {asset: vp, expect: [0, 60], units: hPa}
  vapour_deficit: {asset: vp_deficit, expect: [0, 100], units: hPa}
  radiation: {expect: [0, 45], units: MJ m-2}
  evaporation: {asset: evap_pan, expect: [0, 50], units: mm}
  temperature: {expr: (tmax + tmin) / 2, units: degC}

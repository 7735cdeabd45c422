title: ERA5-Land hourly reanalysis, 0.1 degrees, from your NetCDF downloads
pattern: "**/*.nc"
bands:
  tp: {running_total: true, expect: [-0.001, 2], units: m}
  t2m: &kelvin {expect: [170, 350], units: K}
  stl1: *kelvin
  soil_moisture: {asset: swvl1, expect: [-0.01, 1], units: m3 m-3}
  rain: {expr: "1000 * max(tp, 0)", units: mm}  # packing can make a dry day slightly negative
  temperature: {expr: t2m - 273.15, units: degC}
  soil_temperature: {expr: stl1 - 273.15, units: degC}

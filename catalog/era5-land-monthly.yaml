use: era5-land
title: ERA5-Land monthly means, 0.1 degrees, from your NetCDF downloads
every: month
bands:
  tp: {running_total: false, units: m/day}
  rain: {units: mm/day}

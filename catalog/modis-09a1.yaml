title: MODIS Terra and Aqua 8-day surface reflectance (09A1), 500 m, from the Planetary Computer
stac:
  url: https://planetarycomputer.microsoft.com/api/stac/v1
  collection: modis-09A1-061
  page: 250
access: {sign: planetary-computer}
first: 2000-02-18
latency: 16
bands:
  red: &reflectance {asset: sur_refl_b01, scale: 0.0001, nodata: -28672, valid: [-0.01, 1.6], units: "1"}
  nir: {<<: *reflectance, asset: sur_refl_b02}
  blue: {<<: *reflectance, asset: sur_refl_b03}
  green: {<<: *reflectance, asset: sur_refl_b04}
  nir2: {<<: *reflectance, asset: sur_refl_b05}  # 1.24 micrometres
  swir1: {<<: *reflectance, asset: sur_refl_b06}
  swir2: {<<: *reflectance, asset: sur_refl_b07}
  ndvi: {expr: (nir - red) / (nir + red), valid: [-1, 1], units: "1"}
mask:
  asset: sur_refl_state_500m
  reject_fields: {0-1: [1, 2], 8-9: [3]}  # cloudy or mixed; thick cirrus
  reject_bits: [2, 10, 12]  # shadow, the internal cloud flag, snow
  nodata: 65535

title: Landsat 5-9 terrain-corrected surface reflectance, 30 m, from Digital Earth Australia
stac:
  url: https://explorer.dea.ga.gov.au/stac
  collection: [ga_ls5t_ard_3, ga_ls7e_ard_3, ga_ls8c_ard_3, ga_ls9c_ard_3]
access: {anonymous: true, region: ap-southeast-2}
first: 1986-08-16
every: scene
latency: 23
bands:
  blue: &reflectance {asset: nbart_blue, scale: 0.0001, nodata: -999, units: "1"}
  green: {<<: *reflectance, asset: nbart_green}
  red: {<<: *reflectance, asset: nbart_red}
  nir: {<<: *reflectance, asset: nbart_nir}
  swir1: {<<: *reflectance, asset: nbart_swir_1}
  swir2: {<<: *reflectance, asset: nbart_swir_2}
  ndvi: {expr: (nir - red) / (nir + red), valid: [-1, 1], units: "1"}
mask: {asset: oa_fmask, keep: [1, 5], nodata: 0}  # clear land and water

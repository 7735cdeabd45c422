title: Landsat 4-9 Collection 2 surface reflectance, 30 m, from the Planetary Computer
stac:
  url: https://planetarycomputer.microsoft.com/api/stac/v1
  collection: landsat-c2-l2
  page: 250
access: {sign: planetary-computer}
first: 1982-08-22
every: scene
latency: 16
bands:
  blue: &reflectance {scale: 0.0000275, offset: -0.2, nodata: 0, valid: [-0.2, 1.6], units: "1"}
  green: *reflectance
  red: *reflectance
  nir: {<<: *reflectance, asset: nir08}
  swir1: {<<: *reflectance, asset: swir16}
  swir2: {<<: *reflectance, asset: swir22}
  ndvi: {expr: (nir - red) / (nir + red), valid: [-1, 1], units: "1"}
# Fill, dilated cloud, cirrus, cloud, shadow and snow. The "clear" bit is not used: shadow can have it set.
mask: {asset: qa_pixel, reject_bits: [0, 1, 2, 3, 4, 5], nodata: 1}

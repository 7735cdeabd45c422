title: MODIS Terra and Aqua 16-day vegetation indices (13Q1), 250 m, from the Planetary Computer
stac:
  url: https://planetarycomputer.microsoft.com/api/stac/v1
  collection: modis-13Q1-061
  page: 250
access: {sign: planetary-computer}
first: 2000-02-18
latency: 24
bands:
  ndvi: &index {asset: 250m_16_days_NDVI, scale: 0.0001, nodata: -3000, valid: [-0.2, 1], units: "1"}
  evi: {<<: *index, asset: 250m_16_days_EVI}
  red: &reflectance {asset: 250m_16_days_red_reflectance, scale: 0.0001, nodata: -1000, valid: [0, 1], units: "1"}
  nir: {<<: *reflectance, asset: 250m_16_days_NIR_reflectance}
  blue: {<<: *reflectance, asset: 250m_16_days_blue_reflectance}
  swir2: {<<: *reflectance, asset: 250m_16_days_MIR_reflectance}
mask: {asset: 250m_16_days_pixel_reliability, keep: [0, 1]}  # good and marginal

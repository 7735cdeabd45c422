use: pc-landsat
title: Landsat 4-9 Collection 2 surface reflectance, 30 m, from your folder of unpacked USGS downloads
stac: null
access: null
latency: 0
pattern: "**/L?0?_L2S?_??????_{time:%Y%m%d}_????????_02_??_{asset}.TIF"
bands:
  blue: {asset: {LC0: SR_B2, LE07: SR_B1, LT04: SR_B1, LT05: SR_B1}}
  green: {asset: {LC0: SR_B3, LE07: SR_B2, LT04: SR_B2, LT05: SR_B2}}
  red: {asset: {LC0: SR_B4, LE07: SR_B3, LT04: SR_B3, LT05: SR_B3}}
  nir: {asset: {LC0: SR_B5, LE07: SR_B4, LT04: SR_B4, LT05: SR_B4}}
  swir1: {asset: {LC0: SR_B6, LE07: SR_B5, LT04: SR_B5, LT05: SR_B5}}
  swir2: {asset: SR_B7}
mask: {asset: QA_PIXEL}

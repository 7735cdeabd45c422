use: dea-landsat
title: Annual Landsat geomedians, 30 m, from Digital Earth Australia
stac:
  collection: [ga_ls5t_gm_cyear_3, ga_ls7e_gm_cyear_3, ga_ls8cls9c_gm_cyear_3]
first: 1986
every: year
latency: 0
mask: null

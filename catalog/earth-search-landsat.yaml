use: pc-landsat
title: Landsat 4-9 Collection 2 surface reflectance, 30 m, from Earth Search (you pay AWS for reads)
stac:
  url: https://earth-search.aws.element84.com/v1
  page: 100  # larger replies fail
access: {sign: null, region: us-west-2, requester_pays: false}  # a recipe must set this to true

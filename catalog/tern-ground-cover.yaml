use: tern-fractional-cover
title: JRSRP seasonal ground cover for Queensland, version 3, 30 m, from TERN (needs TERN_API_KEY)
stac: null
# This address and the bands' order are unconfirmed. Override `files` for another state, or if it has moved.
files: https://data.tern.org.au/rs/public/data/landsat/seasonal_fractional_cover_v3/ground_cover/qld/lztmre_qld_m{time:%Y%m}{end:%Y%m}_dp2a2.tif

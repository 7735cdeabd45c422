title: JRSRP seasonal fractional cover, version 3, 30 m, from TERN (needs TERN_API_KEY)
stac: https://data.tern.org.au/gov/qld/fractional_cover_v3/landsat/fractional_cover/seasonal/collection.json
access: {user: apikey, password_env: TERN_API_KEY}
first: 1987-12
every: season
bands:
  # Some versions store percent + 100; `expect` stops the run on those.
  bare: &percent {asset: "role:data", index: 1, scale: 1, nodata: 255, expect: [0, 100], valid: [0, 100], units: "%"}
  green: {<<: *percent, index: 2}
  nongreen: {<<: *percent, index: 3}
  cover: {expr: 100 - bare, valid: [0, 100], units: "%"}

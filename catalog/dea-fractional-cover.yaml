title: Landsat fractional cover for each scene, trees included, 30 m, from Digital Earth Australia
stac:
  url: https://explorer.dea.ga.gov.au/stac
  collection: ga_ls_fc_3
access: {anonymous: true, region: ap-southeast-2}
first: 1986-08-16
every: scene
latency: 23
bands:
  bare: &percent {asset: bs, scale: 1, nodata: 255, units: "%"}
  green: {<<: *percent, asset: pv}
  nongreen: {<<: *percent, asset: npv}
  cover: {expr: "clip(100 - bare, 0, 100)", valid: [0, 100], units: "%"}  # the fractions can exceed 100
# Everything but bit 4, steep slope, which would remove the hills.
mask: {collection: ga_ls_wo_3, asset: water, reject_bits: [0, 1, 2, 3, 5, 6, 7], nodata: 1}

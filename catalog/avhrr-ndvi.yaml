title: NOAA AVHRR daily NDVI from 1981 to 2013, 0.05 degrees (needs covercube[s3])
grids: s3://noaa-cdr-ndvi-pds/data/{time:%Y}/AVHRR-Land_v005_AVH13C1_*_{time:%Y%m%d}_c*.nc
access: {anonymous: true, region: us-east-1}
first: 1981-06-24
last: 2013-12-31  # the VIIRS files that follow may use other quality bits
every: day
bands:
  ndvi: {asset: NDVI, scale: 0.0001, nodata: -9999, expect: [-0.3, 1], valid: [-0.3, 1], units: "1"}
mask: {asset: QA, reject_bits: [1, 2, 6, 8, 9]}  # cloud, shadow, night, and an invalid red or infrared channel

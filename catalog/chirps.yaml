title: CHIRPS version 3 monthly rain from 60 N to 60 S, 0.05 degrees
files: https://data.chc.ucsb.edu/products/CHIRPS/v3.0/monthly/global/cogs/chirps-v3.0.{time:%Y.%m}.cog
first: 1981
every: month
bands:
  rain: {scale: 1, nodata: -9999, expect: [0, 5000], units: mm}  # the files have no nodata tag

title: AWRA-L version 7 monthly soil moisture and runoff for Australia, 0.05 degrees
grids: https://thredds.nci.org.au/thredds/fileServer/iu04/australian-water-outlook/historical/v1/AWRALv7/processed/values/month/{asset}.nc
first: 1911
every: month
bands:
  # Described as a percentage, but reported to be a fraction.
  soil_moisture: {asset: sm_pct, nodata: -999, expect: [0, 1.01], units: "1"}
  soil_water: {asset: sm, nodata: -999, expect: [0, 2000], units: mm}
  runoff: {asset: qtot, nodata: -999, expect: [0, 5000], units: mm}

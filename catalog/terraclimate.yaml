title: TerraClimate monthly climate and water balance to 2021, 1/24 degree, from the Planetary Computer
grids: https://cpdataeuwest.blob.core.windows.net/cpdata/terraclimate.zarr
access: {sign: planetary-computer}
first: 1958
every: month
bands:
  rain: &depth {asset: ppt, expect: [0, 5000], units: mm}
  pet: {<<: *depth, asset: pet}
  aet: {<<: *depth, asset: aet}
  deficit: {<<: *depth, asset: def}
  runoff: {<<: *depth, asset: q}
  soil_moisture: {<<: *depth, asset: soil}
  tmax: &celsius {expect: [-80, 60], units: degC}
  tmin: *celsius
  vapour_deficit: {asset: vpd, expect: [0, 12], units: kPa}
  radiation: {asset: srad, expect: [0, 550], units: W m-2}
  pdsi: {expect: [-50, 50], units: "1"}
  temperature: {expr: (tmax + tmin) / 2, units: degC}

title: NASADEM elevation from 60 N to 56 S, 1 arc second, from the Planetary Computer
stac:
  url: https://planetarycomputer.microsoft.com/api/stac/v1
  collection: nasadem
access: {sign: planetary-computer}
static: true
bands:
  elevation: {scale: 1, nodata: -32768, expect: [-500, 9000], units: m}

use: nasadem
title: Copernicus surface elevation, canopy included, 1 arc second, from the Planetary Computer
stac: {collection: cop-dem-glo-30}
bands:
  elevation: {asset: data}

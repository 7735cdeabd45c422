# Ten vegetation and forest types of south-eastern Australia, each year from 2000 to 2019, at the settings of
# "U-Net Convolutional Neural Network for Mapping Natural Vegetation and Forest Types from Landsat Imagery in
# Southeastern Australia". It wants a GPU. Supply the files under data/; docs/classify.md lists the departures.
output: out/vegetation-unet

area: {bounds: [1300000, -4200000, 1800000, -3600000], crs: "EPSG:3577"}
grid: {crs: "EPSG:3577", resolution: 25}
time: {start: 2000, end: 2019, step: year}

sources:
  landsat7: {use: dea-geomedian, stac: {collection: ga_ls7e_gm_cyear_3}, last: 2012}
  landsat8: {use: dea-geomedian, stac: {collection: ga_ls8cls9c_gm_cyear_3}, first: 2013}
  forests:  # Forests of Australia, with its forest types given these codes
    files: data/forest_types.tif
    bands:
      value:
        classes: {0: Non-forest, 1: Acacia, 2: Callitris, 3: Casuarina, 4: Eucalypt, 5: Mallee, 6: Mangrove,
                  7: Melaleuca, 8: Rainforest, 9: Softwood, 10: Hardwood, 11: Mixed species, 12: Other forest,
                  13: Other native forest}

layers:
  sr: {from: [landsat7, landsat8], bands: [blue, green, red, nir, swir1, swir2], reduce: median}
  forest_type: {from: forests.value}

classify:
  match_areas: false  # the paper maps the likeliest class
  features: [sr]
  classes: {0: Non-forest, 1: Acacia, 2: Callitris, 3: Casuarina, 4: Eucalyptus, 5: Grassland, 6: Mangrove,
            7: Melaleuca, 8: Plantation, 9: Rainforest}
  unscored: [Non-forest]
  labels:
    period: 2018
    maps:
      foa: {from: forest_type}
      nvis: data/nvis_major_groups.tif
      clum: data/land_use_secondary.tif
      coast: data/coast.tif  # 1 along the coast
    rules:
      - {class: Mangrove, when: {foa: Mangrove}}
      - {class: Mangrove, when: {nvis: 23}}
      - {class: Melaleuca, when: {foa: Melaleuca}}
      - {class: Melaleuca, when: {nvis: 9}}
      - {class: Acacia, when: {foa: Acacia, nvis: [6, 13, 16]}}
      - {class: Acacia, when: {nvis: 16, coast: 1}}
      - {class: Callitris, when: {foa: Callitris}}
      - {class: Casuarina, when: {foa: Casuarina}}
      - {class: Rainforest, when: {foa: Rainforest}}
      - {class: Plantation, when: {foa: [Softwood, Hardwood, Mixed species, Other forest]}}
      - {class: Plantation, when: {foa: Other native forest, clum: [310, 410]}}
      - {class: Eucalyptus, when: {foa: [Eucalypt, Mallee, Other native forest]}}
      - {class: Grassland, when: {foa: Non-forest, clum: [210, 320, 420]}}
      - {class: Non-forest, when: {foa: Non-forest}}
  validation:
    block_km: 3.2  # a patch of 128 pixels
    share: 0.16
    test: {bounds: [1500000, -4200000, 1600000, -4100000], crs: "EPSG:3577"}
  model: [unet, forest]
  unet:
    encoder: resnet50
    depth: 5
    patch: 128
    batch: 8
    epochs: 80
    rate: 0.0001
    decay: 1
    plateau: 10
    augment: [flip, affine, perspective, noise, blur, sharpen]
  samples: 800000
  forest: {trees: [50, 100, 200, 400, 600, 800, 1000], depth: [10, 20, 30, 40]}
  plots:  # one row a plot: longitude, latitude, class, cover (%), area (m2) and species (how many of interest)
    path: data/plots.csv
    where: {cover: ">= 20"}
    subsets:
      one species: {species: 1}
      dense: {cover: ">= 50"}
      large: {area: ">= 400"}
      all three: {species: 1, cover: ">= 50", area: ">= 400"}

change: {of: classes, by: 2018}

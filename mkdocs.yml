site_name: napari-fcm
site_description: Noise-robust fuzzy c-means segmentation for microscopy and MR images
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions:
  - pymdownx.superfences
nav:
  - index.md
  - Get a job done:
      - count-nuclei.md
      - multichannel.md
      - positive-cells.md
      - strokes.md
      - touching-cells.md
      - brain-volumes.md
      - mr-cohort.md
      - ct.md
      - batches.md
      - python.md
      - models.md
      - examples.md
      - deep.md
      - large-data.md
  - Choose and judge a method:
      - auto.md
      - choosing.md
      - compare-methods.md
      - methods.md
      - claims.md
      - evaluation.md
      - noise.md
      - benchmarks.md
  - Look something up:
      - napari.md
      - commands.md
      - api.md
      - parameters.md
      - objects.md
      - files.md
      - settings.md
      - architecture.md

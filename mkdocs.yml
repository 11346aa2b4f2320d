site_name: p2o_ext
site_description: Export Paddle models to ONNX, at the opset and for the runtime that you ask for
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
nav:
  - index.md
  - install.md
  - Convert a model:
      - usage.md
      - model-files.md
      - pictures.md
      - detection.md
      - paddle2onnx.md
  - Check it:
      - verify.md
  - Make it small:
      - int8.md
      - half-precision.md
  - Ship it to a runtime:
      - targets.md
      - tensorrt.md
      - performance.md
  - Add an op:
      - custom-ops.md
      - adding-a-mapper.md
      - architecture.md
  - Reference:
      - api.md
      - supported-ops.md

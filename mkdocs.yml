site_name: Respona
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            inherited_members: true
            docstring_style: null
nav:
  - index.md
  - Tutorials: [tutorial-spikes.md, tutorial-images.md, tutorial-movies.md, tutorial-rig.md, rapid.md]
  - Guides: [spikes.md, population.md, images.md, meis.md, tuning.md, movies.md, studies.md, formats.md, runs.md, moving.md]
  - Methods: [spike-method.md, image-method.md, movie-method.md, experiments.md, benchmarks.md]
  - Reference: [commands.md, api.md, architecture.md]

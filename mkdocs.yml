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
  - Start here: index.md
  - Tutorials:
      - Odor pulses: tutorial-odors.md
      - A decision task: tutorial-task.md
      - Photometry or calcium: tutorial-traces.md
      - Pictures: tutorial-images.md
      - Movies: tutorial-movies.md
      - From the rig: tutorial-rig.md
      - Rapid presentation: rapid.md
  - Reference:
      - formats.md
      - spikes.md
      - spike-results.md
      - population.md
      - images.md
      - meis.md
      - tuning.md
      - movies.md
      - studies.md
      - runs.md
      - moving.md
      - commands.md
      - api.md
  - Explanations:
      - spike-method.md
      - image-method.md
      - movie-method.md
      - benchmarks.md
      - experiments.md
      - architecture.md

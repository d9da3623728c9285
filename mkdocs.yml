site_name: rpomdp
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
extra_css:
  - tables.css
extra_javascript:
  - https://cdnjs.cloudflare.com/ajax/libs/mathjax/3.2.2/es5/tex-mml-chtml.js
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
nav:
  - index.md
  - Tutorials:
      - tutorials/equilibrium.md
      - tutorials/claim.md
      - tutorials/cross-check.md
      - tutorials/pyomo.md
  - Concepts:
      - definitions.md
      - sets.md
      - reduction.md
      - glossary.md
  - Questions:
      - semantics.md
      - solving.md
      - planning.md
      - state-values.md
      - best-case.md
      - controllers.md
      - theory-checks.md
      - estimating.md
      - sweeps.md
      - pictures.md
  - Formats:
      - model-format.md
      - policies.md
      - certificates.md
      - other-formats.md
      - other-policies.md
      - export.md
  - Reference:
      - api.md
      - limits.md
      - performance.md
      - soundness.md
      - point-search.md
      - cfr.md
      - sticky.md
      - descent.md
      - literature.md
      - architecture.md

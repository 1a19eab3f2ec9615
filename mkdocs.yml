# `nox -s docs` builds this site into build/site.
site_name: hookspan
site_dir: build/site

# The manual links to the examples, so the site is made from the repository's root. A link then works in both.
docs_dir: .
exclude_docs: |
  /*
  !/README.md
  !/docs/
  !/examples/
  .*
  __pycache__/

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Neither the build nor a page fetches anything.
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {returns_multiple_items: false}
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - README.md
  - docs/index.md
  - docs/tutorial.md
  - How-to:
      - Trace your agent:
          - docs/how-to/tracing.md
          - docs/how-to/reading-traces.md
          - docs/how-to/health.md
          - docs/how-to/fingerprint.md
      - Send traces somewhere:
          - docs/how-to/backends.md
          - docs/how-to/existing-setup.md
          - docs/how-to/delivery.md
      - Work with traces on your machine:
          - docs/how-to/local-store.md
          - docs/how-to/trace-page.md
          - docs/how-to/findings.md
          - docs/how-to/usage.md
          - docs/how-to/store-files.md
      - Guard your agent:
          - docs/how-to/guards.md
          - docs/how-to/broken-guards.md
          - docs/how-to/fail-closed.md
          - docs/how-to/settings-hooks.md
          - docs/how-to/backtest.md
      - Test your agent:
          - docs/how-to/testing.md
          - docs/how-to/scripts.md
          - docs/how-to/cassettes.md
          - docs/how-to/make-test.md
      - Protect your users' data:
          - docs/how-to/privacy.md
          - docs/how-to/withholding.md
          - docs/how-to/personal-data.md
          - docs/how-to/forgetting.md
      - Trace other agents and past sessions:
          - docs/how-to/agent-clis.md
          - docs/how-to/importing.md
      - Track who wrote the code:
          - docs/how-to/lines.md
          - docs/how-to/sharing-lines.md
  - Reference:
      - docs/reference/spans.md
      - docs/reference/commands.md
      - docs/reference/settings.md
      - docs/reference/api.md
      - docs/reference/sdk-versions.md
      - docs/reference/ways-in.md
      - docs/reference/performance.md
  - Examples:
      - examples/guarded/README.md
      - examples/monitoring/README.md
  - docs/upgrading.md
  - docs/development.md

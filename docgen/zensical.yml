# The site's settings. site.py copies them to site/, and adds the navigation that docs/index.md gives.
site_name: b4c
docs_dir: source
site_dir: html
use_directory_urls: false
theme:
  font: false # the theme's fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
validation:
  invalid_links: true
  invalid_link_anchors: true
# Only what a repository browser also understands, so that a page reads the same in both.
markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences: [{ name: mermaid, class: mermaid }]

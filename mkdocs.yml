site_name: Abreast
site_dir: build/site
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
hooks: [tools/site.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - index.md
  - glossary.md
  - For researchers: [running.md, waiting.md, stops.md, slurm.md, ui.md]
  - For administrators:
      [install.md, clouds.md, teams.md, usage.md, time.md, maintenance.md, health.md, tenants.md, monitoring.md,
       autoscaling.md, upgrading.md]
  - Before you decide: [comparison.md, limits.md, simulate.md, switching.md]
  - The rules:
      [workloads.md, gangs.md, queues.md, flavors.md, placement.md, devices.md, direct-binding.md, reclaimed.md,
       plugins.md]
  - To look up: [kubectl.md, troubleshooting.md, reference.md]
  - For contributors: [contributing.md, architecture.md, sandbox.md, reliability.md, performance.md]

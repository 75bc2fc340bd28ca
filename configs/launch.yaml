# For runs through cli/hydra_adapter.py. The commands write their own directories and messages, so Hydra's are turned off.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  sweep:
    dir: ${expand_user:${out}}
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: spanlab.cli.hydra_adapter.SweepCallback
  help:
    template: |-
      ${hydra.help.header}

      == Groups (group=option) ==

      $APP_CONFIG_GROUPS
      == Settings (key=value) ==

      $CONFIG

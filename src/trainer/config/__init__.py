"""From the command line and YAML files to a launch plan and the config of each job."""

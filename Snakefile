# design → simulate → gather → basis → emulate → calibrate → predict → figures → report

from pathlib import Path

from stochcal.pipeline.project import Project


configfile: Path(workflow.basedir, "config", "config.yaml")


project = Project.open(config, workflow)
path = project.path
ENVIRONMENT = str(project.root / "environment.yml")
STAGE = "{params.command} {log:q} {threads}"


wildcard_constraints:
    study="[^/]+",
    wave=r"\d+",
    batch=r"\d+",
    batches=r"\d+",


rule all:
    input:
        project.each("summary.csv", "posterior.nc", "predictions.csv", "report.html"),
        project.overview(),


include: "workflow/rules/runs.smk"
include: "workflow/rules/inference.smk"
include: "workflow/rules/analyses.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/targets.smk"


onerror:
    project.show_errors()

# design → simulate → gather → basis → emulate → calibrate → assess → predict → figures → report

from pathlib import Path

from snakemake.persistence import RECORD_FORMAT_VERSION

from stochcal.pipeline.project import Project


configfile: Path(workflow.basedir, "config", "config.yaml")


report: "workflow/report/workflow.rst"


project = Project.open(config, workflow, RECORD_FORMAT_VERSION)
path, requests = project.path, project.requests
ENVIRONMENT = str(project.root / "environment.yml")
STAGE = "{params.command} {log:q} {threads}"


wildcard_constraints:
    study="[^/]+",
    analysis=r"\w+",
    label=r"\w+",
    wave=r"\d+",
    batch=r"\d+",
    batches=r"\d+",


rule all:
    input:
        project.each("summary.csv", "posterior.nc", "predictions.csv", "report.html"),
        project.overview(),


include: "workflow/rules/runs.smk"
include: "workflow/rules/stages.smk"
include: "workflow/rules/pages.smk"
include: "workflow/rules/resources.smk"


onstart:
    project.begin()


onerror:
    project.show_errors()

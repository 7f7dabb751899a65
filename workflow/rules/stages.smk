# A rule for each stage that runs once for a study, from stochcal/pipeline/table.py.
from stochcal.pipeline.table import PRODUCTIVE, STAGES, outputs


def declared(file):
    """An output, marked if Snakemake's own report shows it."""
    shown = {
        "summary.csv": ("summary", "estimates", {}),
        "report.html": ("study", "report", {}),
        "figures": ("figure", "figure: {name}", {"patterns": ["{name}.png"]}),
    }
    if file not in shown:
        return path(file)
    caption, label, options = shown[file]
    return report(
        directory(path(file)) if options else path(file),
        caption=f"../report/{caption}.rst",
        category="{study}",
        labels={"result": label},
        **options,
    )


for stage in PRODUCTIVE:

    rule:
        name:
            f"{stage}_study"
        input:
            project.inputs(stage),
        output:
            [declared(file) for file in outputs(stage)],
        log:
            path(f"logs/{stage}.log"),
        conda:
            ENVIRONMENT
        threads: requests.threads(stage)
        resources:
            **requests.other(stage),
            mem_mb=requests.memory(stage),
            runtime=STAGES[stage].minutes or 60,
        params:
            settings=project.settings(stage),
            command=project.command(stage),
        shell:
            STAGE


workflow.localrules(*(f"{stage}_study" for stage in PRODUCTIVE if not STAGES[stage].minutes))


for target, files in project.targets().items():

    rule:
        name:
            target
        input:
            files,

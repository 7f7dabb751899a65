# What each analysis reads.
ANALYSES = {
    "compare": "ensemble.nc",
    "sweep": "emulator.nc",
    "sensitivity": "ensemble.nc",
    "validate": "ensemble.nc",
}

for analysis, source in ANALYSES.items():

    rule:
        name:
            f"{analysis}_study"
        input:
            path(source),
        output:
            section=report(directory(path(f"analyses/{analysis}")), htmlindex="report.html", category="{study}"),
        log:
            path(f"logs/{analysis}.log"),
        conda:
            ENVIRONMENT
        threads: 1 if analysis == "sensitivity" else workflow.cores
        resources:
            mem_mb=4000,
            runtime=480,
        params:
            settings=project.settings(analysis),
            command=project.command(analysis),
        shell:
            STAGE


rule illustrations:
    """Draw the lecture's illustrations."""
    output:
        sections=directory(project.results / "analyses"),
    log:
        project.results / "illustrations.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        code=project.digests.code(["stochcal.analyses.illustrations", "stochcal.report"]),
        command=project.script("illustrations"),
    shell:
        "{params.command} {output.sections:q} 2> {log:q}"

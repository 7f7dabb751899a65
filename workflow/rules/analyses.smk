# Snakemake ignores a rewritten file whose content is the same, so the verdict alone will not do.
DRAWS = [path("emulator.nc"), path("posterior.nc"), path("converged.txt")]
# What each analysis reads.
ANALYSES = {
    "compare": path("ensemble.nc"),
    "sweep": path("emulator.nc"),
    "sensitivity": path("ensemble.nc"),
    "holdout": DRAWS,
    "record": DRAWS,
    "validate": project.shared_with_validation,
}

for analysis, source in ANALYSES.items():

    rule:
        name:
            f"{analysis}_study"
        input:
            source=source,
            origin=path(".origin"),
        output:
            section=path(f"analyses/{analysis}/section.json"),
        log:
            path(f"logs/{analysis}.log"),
        conda:
            ENVIRONMENT
        threads: 1 if analysis in ("sensitivity", "holdout", "record") else requests.analysis_threads
        resources:
            mem_mb=requests.validation_memory if analysis == "validate" else requests.fitting_memory,
            runtime=480,
        params:
            settings=project.settings(analysis),
            command=project.command(analysis),
        shell:
            STAGE


rule page_study:
    """Write an analysis as a page. It is a rule of its own, so that a new look costs no sampling."""
    input:
        section=path("analyses/{analysis}/section.json"),
    output:
        page=report(
            path("analyses/{analysis}/report.html"),
            caption="../report/analysis.rst",
            category="{study}",
            labels={"result": "{analysis}"},
        ),
    log:
        path("logs/page.{analysis}.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=project.settings("page"),
        command=project.command("page"),
    shell:
        STAGE


rule illustrations:
    """Draw the lecture's illustrations."""
    output:
        sections=[
            project.results / "analyses" / name / "section.json" for name in ("weights", "solver")
        ],
    log:
        project.results / "illustrations.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        code=project.illustrations(),
        command=project.script("illustrations", project.results / "analyses"),
    shell:
        "{params.command} 2> {log:q}"

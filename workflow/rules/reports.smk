OUTCOME = [
    path("waves.nc"),
    path("ensemble.nc"),
    path("basis.nc"),
    path("emulator.nc"),
    path("cross_validation.nc"),
    path("posterior.nc"),
    path("summary.nc"),
    path("emulator_share.nc"),
    path("predictions.nc"),
]


rule figures_study:
    """Draw a study's figures."""
    input:
        outcome=OUTCOME,
    output:
        figures=report(
            directory(path("figures")),
            patterns=["{name}.png"],
            caption="../report/figure.rst",
            category="{study}",
            labels={"result": "figure: {name}"},
        ),
    log:
        path("logs/figures.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=project.settings("figures"),
        command=project.command("figures"),
    shell:
        STAGE


rule report_study:
    """Write a study's report."""
    input:
        outcome=OUTCOME,
        figures=path("figures"),
        analyses=project.analyses,
    output:
        page=report(
            path("report.html"),
            caption="../report/study.rst",
            category="{study}",
            labels={"result": "report"},
        ),
    log:
        path("logs/report.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=project.settings("report"),
        command=project.command("report"),
    shell:
        STAGE


rule overview:
    """Write the page that brings the studies together."""
    input:
        reports=project.each("report.html"),
        illustrations=rules.illustrations.output,
    output:
        page=project.results / "report.html",
    log:
        project.results / "overview.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        studies=",".join(project.plans),
        command=project.script("overview"),
    shell:
        "{params.command} {output.page:q} {input.reports:q} 2> {log:q}"

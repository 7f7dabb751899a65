# A rule with wildcards cannot be named on the command line, so each stage has a target here.
TARGETS = {
    "design": lambda _: project.last_designs(),
    "simulate": project.each("ensemble.nc"),
    "basis": project.each("basis.nc"),
    "emulate": project.each("emulator.nc"),
    "calibrate": project.each("posterior.nc", "summary.csv", "converged.txt"),
    "predict": project.each("predictions.csv"),
    "figures": project.each("figures"),
    "report": project.each("report.html") + project.overview(),
    "next": project.each("next.csv"),
    **{analysis: project.each(f"analyses/{analysis}/report.html") for analysis in ANALYSES},
}

for target, files in TARGETS.items():

    rule:
        name:
            target
        input:
            files,


rule synthetic_river:
    """Write resources/synthetic_river.csv again. It declares no output, so it runs only by name."""
    log:
        project.results / "synthetic_river.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=project.script("synthetic_river", project.root / "resources/synthetic_river.csv"),
    shell:
        "{params.command} 2> {log:q}"

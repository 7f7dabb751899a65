rule basis_study:
    """Reduce the outputs to a few components."""
    input:
        ensemble=path("ensemble.nc"),
    output:
        basis=path("basis.nc"),
    log:
        path("logs/basis.log"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=requests.fitting_memory,
        runtime=60,
    params:
        settings=project.settings("basis"),
        command=project.command("basis"),
    shell:
        STAGE


rule emulate_study:
    """Fit the emulator and cross-validate it."""
    input:
        ensemble=path("ensemble.nc"),
        basis=path("basis.nc"),
    output:
        emulator=path("emulator.nc"),
        validation=path("cross_validation.nc"),
    log:
        path("logs/emulate.log"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=requests.fitting_memory,
        runtime=120,
    params:
        settings=project.settings("emulate"),
        command=project.command("emulate"),
    shell:
        STAGE


rule calibrate_study:
    """Sample the posterior. This succeeds without convergence, or Snakemake would delete the draws."""
    input:
        emulator=path("emulator.nc"),
    output:
        posterior=path("posterior.nc"),
        summary=path("summary.nc"),
        share=path("emulator_share.nc"),
        study=path("study.nc"),
        table=report(
            path("summary.csv"),
            caption="../report/summary.rst",
            category="{study}",
            labels={"result": "estimates"},
        ),
    log:
        path("logs/calibrate.log"),
    conda:
        ENVIRONMENT
    threads: requests.sampling_threads
    resources:
        mem_mb=requests.fitting_memory,
        runtime=240,
    params:
        settings=project.settings("calibrate"),
        command=project.command("calibrate"),
    shell:
        STAGE


rule converge_study:
    """Fail, with the cause, if the draws have not converged."""
    input:
        summary=path("summary.nc"),
    output:
        verdict=path("converged.txt"),
    log:
        path("logs/converge.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=project.settings("converge"),
        command=project.command("converge"),
    shell:
        STAGE


rule predict_study:
    """Predict on the simulator's grid."""
    input:
        emulator=path("emulator.nc"),
        posterior=path("posterior.nc"),
        verdict=path("converged.txt"),
    output:
        table=path("predictions.csv"),
        predictions=path("predictions.nc"),
    log:
        path("logs/predict.log"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=requests.fitting_memory,
        runtime=60,
    params:
        settings=project.settings("predict"),
        command=project.command("predict"),
    shell:
        STAGE

# Runs and designs are kept in runs/, outside the outputs that Snakemake deletes on a failure.


rule verify_study:
    """Repeat a stored run, to see whether the simulator has changed."""
    output:
        store=path("waves/verified.{label}.txt"),
    log:
        path("logs/verify.{label}.log"),
    conda:
        ENVIRONMENT
    threads: requests.run_threads
    resources:
        **requests.other(),
        mem_mb=requests.run_memory,
        runtime=requests.run_minutes,
    params:
        command=project.command("verify"),
    shell:
        STAGE


checkpoint design_wave:
    """Choose a wave's settings from the runs so far, or none if those are enough."""
    input:
        files=ancient(project.user_files),
        origin=path(".origin"),
        runs=project.earlier_runs,
    output:
        design=path("waves/{wave}/design.csv"),
    log:
        path("logs/design.{wave}.log"),
    conda:
        ENVIRONMENT
    threads: requests.threads("design")
    resources:
        mem_mb=requests.memory("design"),
        runtime=60,
    params:
        settings=project.settings("design"),
        command=project.command("design"),
    shell:
        STAGE


checkpoint probe_study:
    """Check and time a few runs before a wave fans out into several jobs."""
    input:
        design=path("waves/0/design.csv"),
    output:
        probe=path("waves/probe.json"),
    log:
        path("logs/probe.log"),
    conda:
        ENVIRONMENT
    threads: requests.run_threads
    resources:
        **requests.other(),
        mem_mb=requests.run_memory,
        runtime=requests.run_minutes,
    params:
        settings=project.settings("probe"),
        command=project.command("probe"),
    shell:
        STAGE


rule simulate_batch:
    """Make a batch of a wave's runs."""
    input:
        design=path("waves/{wave}/design.csv"),
        probe=project.probe,
    output:
        runs=path("waves/{wave}/runs_{batch}_of_{batches}.csv"),
    log:
        path("logs/simulate.{wave}.{batch}_of_{batches}.log"),
    conda:
        ENVIRONMENT
    threads: requests.run_threads
    resources:
        **requests.other(),
        mem_mb=requests.run_memory,
        runtime=requests.run_minutes,
    params:
        settings=project.settings("simulate"),
        command=project.command("simulate"),
    shell:
        STAGE


rule scenario_batch:
    """Make a batch of the scenarios' runs, on a cluster."""
    input:
        project.inputs("scenario_batch"),
    output:
        runs=path("waves/scenarios_{batch}_of_{batches}.txt"),
    log:
        path("logs/scenario_batch.{batch}_of_{batches}.log"),
    conda:
        ENVIRONMENT
    threads: requests.run_threads
    resources:
        **requests.other(),
        mem_mb=requests.run_memory,
        runtime=requests.scenario_minutes,
    params:
        settings=project.settings("scenario_batch"),
        command=project.command("scenario_batch"),
    shell:
        STAGE

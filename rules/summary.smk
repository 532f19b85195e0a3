# Takes every step's record. Gives the verdict and its evidence, anew on every run.


rule summary:
    input:
        steps.all_records,
    output:
        "results/summary.json",
    log:
        "results/summary.log",
    localrule: True
    conda:
        "../envs/release.yaml"
    threads: 1
    resources:
        mem_mb=steps.memory(1000),
        runtime=steps.minutes(10),
    params:
        python=steps.python,
        plan=steps.whole_plan,
    shell:
        "{params.python} -m shipworthy.release.summary <<< {params.plan:q} &> {log:q}"

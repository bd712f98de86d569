# The public surface at commit 2575e02, printed by surface.py. Do not edit it to pass a test.
names:
  maskfront: UserError load publish sweep
  maskfront.UserError: ''
  maskfront.methods: AnyRule Appendix Canvas Choice Chosen Filter FittedRule Floats Guidance Look Looks
    Method Methods Move Needs Nudge Part Positions Range Readout Recipe Rule Signal Steering Timetable
    parameter
  maskfront.methods.Appendix: ids positions sees
  maskfront.methods.Canvas: backbone block block_size count counts cut end generated ids is_end length
    mask_id masked masks_in open_block opening_masks part prompt rng shared start steering_part step steps
    visible_in write
  maskfront.methods.Choice: values
  maskfront.methods.Filter: top_k top_p
  maskfront.methods.FittedRule: as_dict begin expected_mechanisms group implied look mechanisms name needs
    objection part pins resolved settled start step trace
  maskfront.methods.Guidance: as_dict begin expected_mechanisms group guide idle implied mechanisms name
    needs offers resolved start
  maskfront.methods.Look: against appendix attention_layers contrast embeddings filter hidden_layers nudge
    rows signals time top_k
  maskfront.methods.Method: as_dict begin expected_mechanisms group implied mechanisms name needs resolved
    start
  maskfront.methods.Methods: names
  maskfront.methods.Move: commit cut hold revoke
  maskfront.methods.Needs: blocks internals part randomness reach shared unshifted
  maskfront.methods.Nudge: layer vector
  maskfront.methods.Part: backbone built config digest items kind load metrics read save tensors
  maskfront.methods.Range: high low scale
  maskfront.methods.Readout: attention best confidence drift entropy gap held hidden log_total margin
    peak ranked token top_ids top_probabilities
  maskfront.methods.Recipe.cache: none prefix dual
  maskfront.methods.Recipe: aimed as_dict ban_mask block block_size cache conflict context defer_eos fitted
    forbid_eos guidance is_random key label length methods resolved rule steering stop_at_eos temperature
    top_p
  maskfront.methods.Rule: as_dict begin expected_mechanisms group implied look mechanisms name needs objection
    pins resolved settled start step trace
  maskfront.methods.Signal: peak margin gap entropy held drift log_total
  maskfront.methods.Steering: aimed as_dict attributes begin expected_mechanisms group idle implied mechanisms
    name needs nudge objection part resolved start timetables
  maskfront.methods.Timetable: commitment schedule
  maskfront.tasks: Item Labelled NearbyPath Pools Published Row Score Scored Scorer Task read_lines read_table
  maskfront.tasks.Item: place prefill prompt reference
  maskfront.tasks.Pools: test train
  maskfront.tasks.Published: items model quality recipe settings source
  maskfront.tasks.Row: is_empty place text texts
  maskfront.tasks.Scored: scores text
  maskfront.tasks.Scorer: notes rank score
  maskfront.tasks.Task: as_dict chat ideal_output isolation labelled length load metrics name published
    scorer scorer_source steering_targets summarise summary_metrics
  maskfront.fitting: BackboneInfo Decoded Fitter Request Texts Workbench written
  maskfront.fitting.BackboneInfo: closing depth end_ids family identity kv_width mask_id max_length name
    opening predicts_mask scores shifted timed transparent vocab_size width
  maskfront.fitting.Decoded: commit_steps counts ids passes steps text trace work
  maskfront.fitting.Fitter: findings fit loss mismatch objection prompts reads_labels
  maskfront.fitting.Request: memo part prompt_ids recipe seed steering_part
  maskfront.fitting.Workbench: backbone block checkpoints decode device length prompts report residuals
    scratch seed texts
  maskfront.statistics: Comparison Finding Interval certifiable_margin compare confirm items_needed latency_interval
    log_wealth mean_interval pass_at_k testing_order
  maskfront.statistics.Comparison: better difference interval items_to_settle losses non_inferior p_value
    wins worse
  maskfront.statistics.Finding: better comparison reached verdict
  maskfront.statistics.Interval: high low
  maskfront.errors: UserError suggest
  maskfront.testing: RuleConformance
  maskfront.testing.RuleConformance: block device guidance length model part prompts rule test_counts_only_declared_mechanisms
    test_does_not_depend_on_the_batch test_does_not_depend_on_the_memo test_ends_without_the_backstop
    test_ignores_the_seed_unless_it_declares_randomness test_leaves_no_mask test_leaves_the_prompt_alone
    test_never_changes_settled_text test_repeats_under_a_seed test_stopping_early_gives_the_same_text
  maskfront.records.front: FORMAT Comparison Point Environment Shift Holdout NoiseFloor Replay Front
  maskfront.records.front.Comparison: better difference interval items_to_settle losses p_value tested
    wins
  maskfront.records.front.Point.verdict: confirmed worse inconclusive
  maskfront.records.front.Point: average_rank broken_constraints comparison label latency_interval latency_p95_s
    latency_s metrics part quality quality_interval recipe recipe_in search_quality speedup steering_part
    throughput_rps tokens_per_s trial verdict
  maskfront.records.front.Environment: data_fingerprint device dtype hardware model model_identity scorer_fingerprint
    task versions workers
  maskfront.records.front.Shift.ended: finished idle lost failed
  maskfront.records.front.Shift: decodes ended gpus hardware loads node pid seconds visible_devices
  maskfront.records.front.Holdout: exploratory items looks margin
  maskfront.records.front.NoiseFloor: items outputs_changed quality_difference
  maskfront.records.front.Replay: format frames prompt trial
  maskfront.records.front.Front.recommend: fastest best
  maskfront.records.front.Front: advice baseline concurrency environment folder format front gpu_hours
    holdout minimised name noise_floor notes objectives points recipe_to_ship recommend recommended search_items
    shifts timed_items trials warnings
  maskfront_workloads: guidance rules steering tasks tiny
  maskfront_workloads.guidance: cfg focore
  maskfront_workloads.rules: asrd attention axon dawn dream eb factor focore_a klass learn2pd localleap
    mdlm ordering prophet quota saber sedd threshold tracelock wino
  maskfront_workloads.rules.learn2pd: fitter network rule traces training
  maskfront_workloads.rules.tracelock: examples features fitter network rule settings traces training
  maskfront_workloads.steering: activations autoencoder contrasts features findings fitter learnt methods
    profile schedule training
  maskfront_workloads.tasks: answers attributes benchmark coding continuation countdown gsm8k humaneval
    judge judges layout likelihood markup math mbpp nq_open own_data papers programs prompt_table puzzles
    sandbox sudoku svamp symbolic user_function word_problems
  maskfront_workloads.tasks.attributes: corpus figures judges networks presets scorer source task
  maskfront_workloads.tasks.sandbox: supervisor
  maskfront_workloads.tiny: command puzzles training vocabulary
  entry points rules: asrd=rules.asrd:Asrd axon=rules.axon:Axon dawn=rules.dawn:Dawn dream=rules.dream:Dream
    eb=rules.eb:EntropyBound factor=rules.factor:Factor focore_a=rules.focore_a:FoCoreA klass=rules.klass:Klass
    learn2pd=rules.learn2pd:Learn2PD localleap=rules.localleap:LocalLeap mdlm=rules.mdlm:Mdlm prophet=rules.prophet:Prophet
    quota=rules.quota:Quota saber=rules.saber:Saber sedd=rules.sedd:Sedd threshold=rules.threshold:Threshold
    tracelock=rules.tracelock:TraceLock wino=rules.wino:Wino
  rules asrd.probe: orthogonal parallel random
  rules axon.gate: coverage pace blend
  rules axon.selector: fixed cover
  rules axon.mode: replace union
  rules axon.objective: max sum
  rules dream.order: confidence margin entropy
  rules quota.order: confidence margin entropy random
  rules saber.variant: llada dream
  rules sedd.predictor: euler analytic
  entry points guidance: cfg=guidance.cfg:ClassifierFree focore=guidance.focore:FoCore
  entry points steering: contrastive=steering:Contrastive pca=steering:Pca probe=steering:Probe sae=steering:Sae
  steering sae.schedule: adaptive uniform
  entry points tasks: attributes=tasks.attributes:Attributes continuation=tasks.continuation:Continuation
    countdown=tasks.countdown:Countdown exact_match=tasks.own_data:ExactMatch f1=tasks.own_data:F1 function=tasks.own_data:Function
    gsm8k=tasks.gsm8k:Gsm8k humaneval=tasks.humaneval:HumanEval judge=tasks.judge:Judge math500=tasks.math:Math500
    mbpp=tasks.mbpp:Mbpp minerva_math=tasks.math:MinervaMath nq_open=tasks.nq_open:NqOpen number=tasks.own_data:Number
    pattern=tasks.own_data:Pattern puzzles=tasks.puzzles:Puzzles sudoku=tasks.sudoku:Sudoku svamp=tasks.svamp:Svamp
  tasks countdown.protocol: plain d1
  tasks gsm8k.protocol: harness cot opencompass d1
  tasks humaneval.protocol: harness opencompass dream
  tasks judge.mode: rate compare
  tasks math500.protocol: harness opencompass d1
  tasks mbpp.subset: full sanitized
  tasks number.decimal_mark: . ,
  tasks puzzles.kinds: shuffle replace sudoku countdown
  tasks puzzles.size: 16 24 32
  tasks sudoku.grading: cells valid
  entry points fit: learn2pd=rules.learn2pd:Learn2PDFitter steering=steering:SteeringFitter tiny=tiny.command:fit_tiny
    tracelock=rules.tracelock:TraceLockFitter
  entry points backbones: tiny=tiny:CHECKPOINT
  maskfront list --json: rules guidance steering tasks backbones specs
  maskfront generate --model tiny --json shuffle: ids text steps passes mechanisms
  environment: MASKFRONT_API_KEY MASKFRONT_CUDA_PATH MASKFRONT_HOME
  HTTP GET: /v1/models /v1/models/{name:path} /health /ready /metrics / /playground.js /playground.css
  HTTP POST: /v1/completions /v1/chat/completions
  HTTP metrics: maskfront_replica_info maskfront_requests maskfront_request_seconds maskfront_choices
    maskfront_passes maskfront_tokens maskfront_queue maskfront_engine_decodes maskfront_workers_ready
    maskfront_worker_deaths maskfront_alias_version maskfront_aliases_stale
  HTTP chat.messages.role: system developer user assistant
  serve args.dtype: auto float32 bfloat16 float16
  spec.sampler: tpe tpe_independent nsga2 nsga3 gp qmc random
  release.json.roles: recommended fastest best
  shipped specs: asrd axon demo dream-gsm8k dream-humaneval dream-math500 dream-mbpp dream-steering focore
    llada-gsm8k llada-humaneval llada-math500 llada-mbpp llada-steering mdlm-steering modernbert-steering
    modernbert-text sedd-steering tracelock
signatures:
  maskfront.load: model * device="auto" dtype="auto"
  maskfront.publish: folder name=None * allow_unconfirmed=False
  maskfront.sweep: spec="demo" * out=None overrides=()
  maskfront.methods.Appendix: ids positions sees
  maskfront.methods.Canvas: backbone prompt_ids length block_size seed=(0,) part=None steering_part=None
  maskfront.methods.Canvas.count: mechanism times=1
  maskfront.methods.Canvas.cut: end
  maskfront.methods.Canvas.is_end: tokens
  maskfront.methods.Canvas.masks_in: positions
  maskfront.methods.Canvas.open_block: first
  maskfront.methods.Canvas.visible_in: positions
  maskfront.methods.Canvas.write: positions tokens
  maskfront.methods.Choice: '*'
  maskfront.methods.Filter: top_p=1.0 top_k=None
  maskfront.methods.FittedRule: '* part=None'
  maskfront.methods.FittedRule.as_dict: context
  maskfront.methods.FittedRule.begin: canvas
  maskfront.methods.FittedRule.implied: given
  maskfront.methods.FittedRule.look: canvas
  maskfront.methods.FittedRule.objection: length block part
  maskfront.methods.FittedRule.pins: canvas
  maskfront.methods.FittedRule.resolved: family context
  maskfront.methods.FittedRule.settled: canvas
  maskfront.methods.FittedRule.start: canvas
  maskfront.methods.FittedRule.step: canvas seen
  maskfront.methods.FittedRule.trace: canvas
  maskfront.methods.Guidance: '*'
  maskfront.methods.Guidance.guide: canvas look
  maskfront.methods.Look: rows signals=() top_k=0 attention_layers=0 hidden_layers=0 embeddings=None appendix=None
    nudge=None filter=None contrast=None time=None
  maskfront.methods.Look.against: hidden omega
  maskfront.methods.Method: '*'
  maskfront.methods.Methods: '*'
  maskfront.methods.Move: commit=... revoke=... hold=False cut=None
  maskfront.methods.Needs: reach="block" internals=False unshifted=False blocks=True randomness=False
    shared=None part=None
  maskfront.methods.Nudge: layer vector
  maskfront.methods.Part: kind backbone tensors config=... metrics=... items=()
  maskfront.methods.Part.built: key build
  maskfront.methods.Part.load: path kind backbone
  maskfront.methods.Part.read: path kind mend
  maskfront.methods.Part.save: path
  maskfront.methods.Range: low high scale="linear"
  maskfront.methods.Readout: ''
  maskfront.methods.Readout.ranked: positions score=None
  maskfront.methods.Recipe: '* rule=... guidance=None steering=None length=128 block=None cache="none"
    temperature=0.0 top_p=1.0 stop_at_eos=True forbid_eos=False defer_eos=False ban_mask=True'
  maskfront.methods.Recipe.rule: '*'
  maskfront.methods.Recipe.guidance: '*'
  maskfront.methods.Recipe.steering: '* attributes={} part=None'
  maskfront.methods.Recipe.aimed: targets
  maskfront.methods.Recipe.as_dict: ''
  maskfront.methods.Recipe.conflict: backbone=None part=None steering_part=None
  maskfront.methods.Recipe.resolved: backbone
  maskfront.methods.Rule: '*'
  maskfront.methods.Steering: '* attributes={} part=None'
  maskfront.methods.Steering.nudge: canvas
  maskfront.methods.Steering.objection: part
  maskfront.methods.Steering.timetables: part
  maskfront.methods.Timetable: commitment schedule
  maskfront.methods.parameter: default meaning * search=None when=None family_defaults=None
  maskfront.tasks.Item: prompt reference=None prefill="" place=""
  maskfront.tasks.Pools: test train=()
  maskfront.tasks.Published: model settings recipe quality items source
  maskfront.tasks.Row: values place
  maskfront.tasks.Row.is_empty: column
  maskfront.tasks.Row.text: column
  maskfront.tasks.Row.texts: column
  maskfront.tasks.Scored: text scores
  maskfront.tasks.Scorer.notes: ''
  maskfront.tasks.Scorer.rank: item outputs
  maskfront.tasks.Scorer.score: items outputs
  maskfront.tasks.Task: '* chat=None'
  maskfront.tasks.Task.ideal_output: item
  maskfront.tasks.Task.labelled: ''
  maskfront.tasks.Task.load: '* chat seed'
  maskfront.tasks.Task.scorer: ''
  maskfront.tasks.Task.scorer_source: ''
  maskfront.tasks.Task.steering_targets: ''
  maskfront.tasks.Task.summarise: outputs baseline
  maskfront.tasks.read_lines: source column
  maskfront.tasks.read_table: source columns * optional=() aliases=None config=None split=None
  maskfront.fitting.BackboneInfo: name family identity vocab_size width kv_width depth max_length mask_id
    end_ids opening=() closing=() shifted=False transparent=True timed=False scores=False predicts_mask=True
  maskfront.fitting.Decoded: ids text work commit_steps counts=... trace=...
  maskfront.fitting.Fitter: '* prompts=1000'
  maskfront.fitting.Fitter.findings: part
  maskfront.fitting.Fitter.fit: bench
  maskfront.fitting.Fitter.loss: part texts
  maskfront.fitting.Fitter.mismatch: part texts
  maskfront.fitting.Fitter.objection: backbone texts
  maskfront.fitting.Request: prompt_ids recipe seed=(0,) part=None memo=True steering_part=None
  maskfront.fitting.Workbench: backbone device prompts length block seed decode scratch report=... texts=...
    residuals=None checkpoints=None
  maskfront.fitting.Workbench.report: stage done total
  maskfront.fitting.written: path
  maskfront.statistics.Comparison: difference interval p_value non_inferior worse better wins losses items_to_settle
  maskfront.statistics.Finding: verdict reached better comparison
  maskfront.statistics.Interval: low high
  maskfront.statistics.certifiable_margin: items spread=None * binary=True alpha=0.05 power=0.8
  maskfront.statistics.compare: candidate baseline margin alpha=0.05
  maskfront.statistics.confirm: candidates baseline margin alpha=0.05
  maskfront.statistics.items_needed: margin spread=None * binary=True alpha=0.05 power=0.8
  maskfront.statistics.latency_interval: seconds confidence=0.95
  maskfront.statistics.log_wealth: gains worst population
  maskfront.statistics.mean_interval: scores confidence=0.95
  maskfront.statistics.pass_at_k: passes samples k
  maskfront.statistics.testing_order: candidates baseline margin
  maskfront.errors.suggest: given known
  maskfront.testing.RuleConformance.test_counts_only_declared_mechanisms: ''
  maskfront.testing.RuleConformance.test_does_not_depend_on_the_batch: ''
  maskfront.testing.RuleConformance.test_does_not_depend_on_the_memo: ''
  maskfront.testing.RuleConformance.test_ends_without_the_backstop: ''
  maskfront.testing.RuleConformance.test_ignores_the_seed_unless_it_declares_randomness: ''
  maskfront.testing.RuleConformance.test_leaves_no_mask: ''
  maskfront.testing.RuleConformance.test_leaves_the_prompt_alone: ''
  maskfront.testing.RuleConformance.test_never_changes_settled_text: ''
  maskfront.testing.RuleConformance.test_repeats_under_a_seed: ''
  maskfront.testing.RuleConformance.test_stopping_early_gives_the_same_text: ''
  maskfront.records.front.Comparison: '* difference interval p_value wins losses better tested items_to_settle=None'
  maskfront.records.front.Point: '* trial recipe label quality quality_interval search_quality latency_s
    latency_interval latency_p95_s speedup tokens_per_s throughput_rps=None metrics average_rank=None
    verdict comparison=None broken_constraints=[] part=None steering_part=None'
  maskfront.records.front.Point.recipe_in: folder
  maskfront.records.front.Environment: '* model model_identity task data_fingerprint scorer_fingerprint
    hardware device dtype workers versions'
  maskfront.records.front.Shift: '* node pid gpus visible_devices=None hardware=None loads=0 decodes=0
    seconds ended=None'
  maskfront.records.front.Holdout: '* items margin looks exploratory'
  maskfront.records.front.NoiseFloor: '* items outputs_changed quality_difference'
  maskfront.records.front.Replay: '* format=1 trial prompt frames'
  maskfront.records.front.Front: '* format=1 name folder environment objectives minimised=[] concurrency
    recommend="fastest" trials search_items timed_items holdout noise_floor baseline recommended front
    warnings notes=[] gpu_hours=0.0 shifts=[]'
  maskfront.records.front.Front.holdout: '* items margin looks exploratory'
  maskfront.records.front.Front.noise_floor: '* items outputs_changed quality_difference'
  maskfront.load().generate: prompt recipe=None * seed=0 chat=None on_step=...
  maskfront.load().request: prompt recipe=None * seed=0 chat=None
  maskfront.load().generate_many: requests
  maskfront.serving.app:build: args
  rules asrd: '* tau=0.7 k=2 cache_size=16 guide=True gamma_max=0.2 verify=True rho=2 beta=0.2 probe="orthogonal"'
  rules axon: '* layers=4 tau_sink=0.01 sink_floor=3.0 base=... gate="coverage" alpha=0.5 target_steps=None
    interventions=1 first_steps_only=False candidates=32 selector="fixed" anchors=1 mode="replace" objective="max"'
  rules axon.base: '*'
  rules dawn: '* layers=4 tau_sink=0.01 sink_floor=3.0 tau_edge=0.07 tau_high=0.9 tau_induce=0.7 tau_low=0.7
    cautious=False'
  rules dream: '* steps=None order="entropy" order_temperature=0.0 top_p=1.0 top_k=None'
  rules eb: '* gamma=0.1 order="entropy"'
  rules factor: '* factor=1.0 strict=False'
  rules focore_a: '* steps=None tau=0.02 extra=4 radius=8 c_min=0.8'
  rules klass: '* tau=0.6 epsilon=0.015 history=2'
  rules learn2pd: '* part=None theta=0.96 steps=None eos_cut=False'
  rules localleap: '* tau=0.9 tau_relaxed=0.75 radius=4'
  rules mdlm: '* steps=None'
  rules prophet: '* steps=None gap_early=7.5 gap_mid=5.0 gap_late=2.5 cue=None cue_start=None region_start=None
    region_length=5'
  rules quota: '* steps=None per_step=1 order="confidence"'
  rules saber: '* variant="llada" n=2 mu=8'
  rules sedd: '* steps=None predictor="analytic"'
  rules threshold: '* tau=0.9'
  rules tracelock: '* part=None theta=0.99 window=128 max_commits=4'
  rules wino: '* tau=0.6 tau_verify=0.9'
  guidance cfg: '* omega=0.0'
  guidance focore: '* omega=0.3 k=8 k_js=64 decay=0.9 freeze=False'
  steering contrastive: '* attributes={} part=None strength=4.0'
  steering pca: '* attributes={} part=None strength=4.0'
  steering probe: '* attributes={} part=None strength=4.0'
  steering sae: '* attributes={} part=None strength=4.0 schedule="adaptive" n_features=20 suppress=True
    w_min=0.05 r_min=0.1 energy=False'
  tasks attributes: '* chat=False data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None judge="openai-community/gpt2" min_tokens=8 attributes=... targets=... fitted_judge=...'
  tasks attributes.attributes: '* data=() config=None split=None text_column=None label_column=None classes=...
    thresholds=... judge=None judge_labels=...'
  tasks attributes.attributes.thresholds: '* min=None max=None'
  tasks attributes.fitted_judge: '* encoder="sentence-transformers/all-MiniLM-L6-v2" texts=500 tokens=32'
  tasks continuation: '* chat=False data=None config=None split=None train_data=None train_split=None
    prompt_column=None template=None judge="openai-community/gpt2" min_tokens=12'
  tasks countdown: '* chat=None data=None train_data=None shots=None protocol=None count=2000'
  tasks exact_match: '* chat=None data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None answer_column=None answer_separator=None stop=() ignore_case=False normalise=False'
  tasks f1: '* chat=None data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None answer_column=None answer_separator=None stop=()'
  tasks function: '* chat=None data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None answer_column=None answer_separator=None stop=() function'
  tasks gsm8k: '* chat=None data=None train_data=None shots=None protocol="harness"'
  tasks humaneval: '* chat=None data=None train_data=None shots=None allow_code_execution=False cpu_seconds=10
    memory_mb=2048 protocol=None'
  tasks judge: '* chat=None data=None train_data=None shots=None model mode="rate" device=None endpoint=None
    key_variable="MASKFRONT_JUDGE_KEY" retries=5 concurrency=4'
  tasks math500: '* chat=None data=None train_data=None shots=None protocol="harness"'
  tasks mbpp: '* chat=None data=None train_data=None shots=None allow_code_execution=False cpu_seconds=10
    memory_mb=2048 protocol=None subset="full"'
  tasks minerva_math: '* chat=None data=None train_data=None shots=None protocol="harness"'
  tasks nq_open: '* chat=None data=None train_data=None shots=None'
  tasks number: '* chat=None data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None answer_column=None answer_separator=None stop=() tolerance=0 relative_tolerance=0 decimal_mark=None'
  tasks pattern: '* chat=None data=None config=None split=None train_data=None train_split=None prompt_column=None
    template=None answer_column=None answer_separator=None stop=() ignore_case=False normalise=False pattern=None'
  tasks puzzles: '* chat=None kinds=... size=16 count=6000'
  tasks sudoku: '* chat=None data=None train_data=None shots=None protocol=None grading="cells" count=2000'
  tasks svamp: '* chat=None data=None train_data=None shots=None protocol="harness"'
  fit learn2pd: '* prompts=2000 lr=0.003 epochs=40000 patience=2000'
  fit steering: '* prompts=200 layer=None texts=2000 text_tokens=64 tokens=150000 dict_size=None k=32
    steps=1000 batch_size=None lr=0.0003 samples=200 bins=50 dictionary=None keep_dictionary=None'
  fit tracelock: '* prompts=7000 lengths=None blocks=(8,16,32) val_fraction=0.1 keep_fraction=0.3 scratch_gb=32.0
    state_dim=256 diff_dim=32 width=None depth=None heads=None ff_width=None dropout=0.1 crop_min=0.25
    negative_weight=2.0 rank_decay=0.5 tau_penalty=0.001 lr=None weight_decay=0.01 batch_size=64 clip=1.0
    updates=None val_every=200 lr_patience=4 patience=8'
  maskfront sweep: ARG1="demo" * --out=None --set=None --dry-run=False --json=False
  maskfront generate: ARG1=None * --model=None --recipe=None --input=None --dtype="auto" --device="auto"
    --seed=0 --chat=None --no-chat=None --live=False --json=False
  maskfront eval: '* --model --task --recipe --items=None --out=None --set=None --json=False'
  maskfront score: ARG1 ARG2 * --allow-code-execution=False --json=False
  maskfront check: ARG1 * --task=None --as=None --items=100 --out=None --set=None --json=False
  maskfront fit: '*'
  maskfront publish: ARG1 * --name=None --allow-unconfirmed=False --weights=True --no-weights=True --model=None
    --json=False
  maskfront rollback: ARG1 * --to=None --json=False
  maskfront versions: ARG1 * --json=False
  maskfront serve: ARG1 * --host="127.0.0.1" --port=8000 --api-key=None --allow-no-key=False --allow-unconfirmed=False
    --model=None --dtype=None --workers=None --gpus=None --cpus=None --max-queue=None --max-prompt-tokens=None
    --max-body-bytes=None --timeout-s=None --reload-wait-s=None --drain-s=60
  maskfront report: ARG1 *
  maskfront ui: ARG1=None * --port=5000
  maskfront rehearse: ARG1=None * --workers=2 --gpus=1 --accelerator=None --port=None
  maskfront list: '* --json=False'
  maskfront fit learn2pd: '* --model --task --length=None --block=32 --out=None --set=None'
  maskfront fit steering: '* --model --attribute=None --task=None --length=None --block=32 --out=None
    --set=None'
  maskfront fit tiny: '* --out=None --steps=12000 --seed=0'
  maskfront fit tracelock: '* --model --task --length=None --block=32 --out=None --set=None'
  HTTP completion: '* model max_tokens=None stop=[] temperature=None top_p=None seed=None n=1 stream=False
    stream_options=None user=None max_latency_ms=None attributes=None chat=None canvas=False prompt'
  HTTP completion.stream_options: '* include_usage=False'
  HTTP chat: '* model max_tokens=None stop=[] temperature=None top_p=None seed=None n=1 stream=False stream_options=None
    user=None max_latency_ms=None attributes=None chat=None canvas=False messages max_completion_tokens=None
    continue_final_message=False'
  HTTP chat.messages: '* role content'
  serve args: '* name allow_unconfirmed=False model=None dtype=None workers=1 gpus=None cpus=None api_key=None
    allow_no_key=False local_only=False max_body_bytes=1048576 max_prompt_tokens=None max_tokens=32768
    max_choices=64 max_queue=256 timeout_s=600 reload_wait_s=10 poll_s=2'
  spec: '* name="sweep" model dtype="auto" task items=... repeats=1 objectives=("quality","latency") constraints=...
    concurrency=16 baseline=... margin=None recommend="fastest" space=None fit=... finalists=10 sampler="tpe"
    racing=True budget=... workers=... seed=0'
  spec.task: '* chat=None'
  spec.items: '* search=None holdout=None holdout_offset=0 timing=32 ranking=20'
  spec.constraints: '* min=None max=None'
  spec.racing: '* quality=None cost=0.1 risk=0.2 first=16'
  spec.budget: '* trials=64 hours=None gpu_hours=None'
  spec.workers: '* min=1 max=None gpus=None accelerator=None memory_mb=None memo_mb=512 idle_seconds=60
    wait_minutes=None'
  sweep.json: '* format=1 id=... name spec model model_identity task search_fingerprint dtype=None hardware=None
    prices={} sources={} timed=None timings={} search_s=0.0 shifts=[] notes=[] looks=[] concluded=None'
  sweep.json.timings: '* seconds=[] answer_tokens=0 throughput_rps=None'
  sweep.json.looks: '* question items'
  release.json: '* format=1 name sweep backbone dtype chat seed sources={} roles baseline points environment
    holdout example=""'
  release.json.backbone: '* source identity tokenizer=None weights=None'
  release.json.backbone.weights: '* run_id files'

# A setting is [default, values that it takes], and a parameter [can be given by position, default].
cyclegan:
  config:
    preset: [paper, [text]]
    data: [null, [text, null]]
    val_data: [null, [text, null]]
    columns: [[], [[text]]]
    val_fraction: [0.1, [0.5]]
    max_samples: [null, [2, null]]
    max_val_samples: [null, [2, null]]
    data_version: [2, [1, 2]]
    skip_bad: [false, [true]]
    output: [null, [path, null]]
    steps: [null, [2, null]]
    epochs: [null, [2, null]]
    minutes: [null, [0.5, null]]
    stop_after: [null, [2, null]]
    max_minutes: [null, [0.5, null]]
    batch_size: [1, [2, null]]
    micro_batch_size: [null, [2, null]]
    clip_norm: [null, [0.5, null]]
    ema: [null, [0.5, null]]
    sync_bn: [false, [true]]
    seed: [0, [2]]
    device: [auto, [text]]
    precision: [auto, [auto, fp32, bf16, fp16]]
    threads: [null, [2, null]]
    workers: [null, [2, null]]
    deterministic: [false, [true]]
    fast: [true, [true]]
    compile: [false, [true]]
    profile: [false, [true]]
    log_every: [50, [2]]
    eval_every: [1000, [2]]
    patience: [null, [2, null]]
    save_every: [1000, [2]]
    keep: [3, [2]]
    keep_every: [null, [2, null]]
    init: [null, [path, null]]
    resume_from: [null, [path, null]]
    restart: [false, [true]]
    overwrite: [false, [true]]
    given: [[], [[text]]]
    wandb.mode: [auto, [auto, online, offline, disabled]]
    wandb.project: [null, [text, null]]
    wandb.entity: [null, [text, null]]
    wandb.name: [null, [text, null]]
    wandb.artifact: [false, [true]]
    value_range: [null, [[0.5, 0.5], auto, null]]
    bands: [null, [[2], null]]
    layout: [auto, [auto, unaligned, aligned]]
    direction: [AtoB, [AtoB, BtoA]]
    paired: [false, [true]]
    only: [null, [AtoB, BtoA, null]]
    freedom: [0.3, [0.5]]
    channels_a: [3, [1, 3]]
    channels_b: [3, [1, 3]]
    preprocess: [resize_and_crop, [resize_and_crop, crop, scale_width, scale_width_and_crop, scale_shorter_and_crop, none]]
    load_size: [286, [2]]
    crop_size: [256, [2]]
    zoom: [1.0, [0.5]]
    flip: [true, [true]]
    shuffle: [true, [true]]
    lr: [0.0002, [0.5]]
    discriminator_lr: [null, [0.5, null]]
    beta1: [0.5, [0.5]]
    pool_size: [50, [2]]
    init_type: [normal, [normal, xavier, kaiming, orthogonal]]
    init_gain: [0.02, [0.5]]
    generator.arch: [resnet, [resnet, unet, guided, painter]]
    generator.width: [64, [2]]
    generator.blocks: [9, [2]]
    generator.levels: [8, [2]]
    generator.norm: [instance, [instance, batch, none]]
    generator.dropout: [false, [true]]
    generator.padding: [reflect, [reflect, zeros]]
    generator.upsampling: [transposed, [transposed, resize]]
    discriminator.arch: [patch, [patch, pixel, projected]]
    discriminator.width: [64, [2]]
    discriminator.layers: [3, [2]]
    discriminator.norm: [instance, [instance, batch, none]]
    encoder.name: [resnet18.a1_in1k, [text]]
    encoder.pretrained: [true, [true]]
    encoder.weights: [null, [path, null]]
    loss.gan: [lsgan, [lsgan, vanilla, wgangp]]
    loss.cycle_a: [10.0, [0.5]]
    loss.cycle_b: [10.0, [0.5]]
    loss.identity: [0.5, [0.5]]
    loss.change: [0.0, [0.5]]
    loss.gradient_penalty: [10.0, [0.5]]
    loss.l1: [100.0, [0.5]]
    loss.perceptual: [0.0, [0.5]]
    loss.structure: [0.0, [0.5]]
    schedule.policy: [linear, [linear, step, cosine, plateau, warmup]]
    schedule.constant_epochs: [100, [2]]
    schedule.decay_epochs: [100, [2]]
    schedule.step_epochs: [50, [2]]
    schedule.first_epoch: [1, [2]]
    schedule.last_epoch: [null, [2, null]]
    schedule.scale: [1.0, [0.5]]
    score.features: [resnet18.a1_in1k, [text]]
    score.weights: [null, [path, null]]
    score.size: [256, [2]]
  presets:
    demo: {preset: demo, steps: 400, batch_size: 4, ema: 0.98, log_every: 20, eval_every: 100, save_every: 100, load_size: 36,
      crop_size: 32, lr: 0.001, pool_size: 0, init_type: kaiming, generator.arch: guided, generator.width: 16, generator.blocks: 2,
      discriminator.width: 16, discriminator.layers: 2, discriminator.norm: none, loss.cycle_a: 2.0, loss.cycle_b: 2.0, loss.identity: 0.0,
      loss.change: 0.5, score.features: builtin, score.size: 32}
    quick: {preset: quick, steps: 3000, batch_size: 4, ema: 0.995, log_every: 100, save_every: 500, load_size: 72, crop_size: 64,
      lr: 0.001, pool_size: 0, init_type: kaiming, generator.arch: guided, generator.width: 16, generator.blocks: 2, discriminator.width: 16,
      loss.cycle_a: 2.0, loss.cycle_b: 2.0, loss.identity: 0.0, loss.change: 0.5, score.size: 64}
    paper: {}
    pix2pix: {preset: pix2pix, paired: true, only: AtoB, pool_size: 0, generator.arch: unet, generator.norm: batch, generator.dropout: true,
      discriminator.norm: batch, loss.gan: vanilla, loss.cycle_a: 0.0, loss.cycle_b: 0.0, loss.identity: 0.0}
    ascend: {preset: ascend, lr: 0.0001, generator.padding: zeros}
    ascend-8p: {preset: ascend-8p, batch_size: 8, lr: 0.0001, pool_size: 16, generator.padding: zeros, schedule.policy: warmup,
      schedule.scale: 4.0}
  flags:
    evaluate:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      data: [<required>, [text]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      output: [null, [path, null]]
      skip_bad: [false, [true]]
      device: [auto, [text]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      layout: [auto, [auto, unaligned, aligned]]
      direction: [null, [AtoB, BtoA, null]]
      features: [null, [text, null]]
      feature_weights: [null, [path, null]]
      size: [null, [2, null]]
    predict:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      input: [<required>, [path]]
      columns: [[], [[text]]]
      output: [<required>, [path]]
      max_samples: [null, [2, null]]
      device: [auto, [text]]
      batch_size: [null, [2, null]]
      precision: [fp32, [fp32, bf16, fp16]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      direction: [null, [AtoB, BtoA, null]]
      size: [null, [2, null]]
      tile: [1024, [2]]
      aspect_ratio: [1.0, [0.5]]
      strength: [1.0, [0.5]]
      half: [null, [left, right, null]]
      frames: [false, [true]]
      limit: [null, [2, null]]
      phase: [null, [text, null]]
    convert:
      overwrite: [false, [true]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      network: [null, [G_A, G_B, D_A, D_B, null]]
      module_prefix: [false, [true]]
    export:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      output: [<required>, [path]]
      direction: [null, [AtoB, BtoA, null]]
    report:
      runs: [<required>, [[path]]]
      output: [report.html, [path]]
      overwrite: [false, [true]]
    dashboard:
      project: [null, [text, null]]
      entity: [null, [text, null]]
  original_flags:
    train: {dataroot: '1', name: '1', checkpoints_dir: '1', suffix: '1', model: cycle_gan, gpu_ids: '1', verbose: '1', input_nc: '1',
      output_nc: '1', ngf: '1', ndf: '1', netG: resnet_9blocks, netD: basic, n_layers_D: '1', norm: '1', no_dropout: '1',
      dataset_mode: '1', phase: '1', serial_batches: '1', num_threads: '1', max_dataset_size: '1', n_epochs: '1', n_epochs_decay: '1',
      lr_policy: '1', lr_decay_iters: '1', epoch_count: '1', gan_mode: '1', no_lsgan: '1', lambda_A: '1', lambda_B: '1', lambda_identity: '1',
      lambda_L1: '1', continue_train: '1', epoch: '1', load_iter: '1', save_latest_freq: '1', print_freq: '1', save_epoch_freq: '1',
      save_by_iter: '1', display_freq: '1', update_html_freq: '1', no_html: '1', display_winsize: '1', display_id: '1', display_ncols: '1',
      display_server: '1', display_port: '1', display_env: '1', use_wandb: '1', wandb_project_name: '1', npu: '1', pu_ids: '1',
      distributed: '1', multiprocessing_distributed: '1', world_size: '1', rank: '1', gpu: '1', isapex: '1', apex_type: '1',
      loss_scale: '1', num_epoch: '1', num_epoch_start: '1', line_scale: '1', prof: '1', prof_file: '1', log_path: '1', model_ga_path: '1',
      model_gb_path: '1', loadweight: '1', cache_dataset: '1'}
    predict: {dataroot: '1', phase: '1', dataset_mode: '1', results_dir: '1', model: '1', name: '1', checkpoints_dir: '1',
      suffix: '1', epoch: '1', load_iter: '1', model_suffix: null, num_test: '1', ntest: '1', gpu_ids: '1', eval: '1', netG: '1',
      ngf: '1', norm: '1', no_dropout: '1', input_nc: '1', output_nc: '1', netD: '1', ndf: '1', n_layers_D: '1', init_type: '1',
      init_gain: '1', preprocess: '1', load_size: '1', crop_size: '1', serial_batches: '1', no_flip: '1', num_threads: '1',
      verbose: '1', display_winsize: '1', display_id: '1'}
  python:
    package:
      PRESETS: null
      Config: null
      evaluate:
        model: [true, <required>]
        data: [true, <required>]
        options: [false, <required>]
      load:
        model: [true, <required>]
        direction: [true, null]
        device: [true, cpu]
    train:
      train:
        config: [true, <required>]
    predictor:
      __call__:
        image: [true, <required>]
        size: [false, null]
        tile: [false, 1024]
        strength: [false, 1.0]
      network: null
      direction: null
refinenet:
  config:
    preset: [paper, [text]]
    data: [null, [text, null]]
    val_data: [null, [text, null]]
    columns: [[], [[text]]]
    val_fraction: [0.1, [0.5]]
    max_samples: [null, [2, null]]
    max_val_samples: [null, [2, null]]
    data_version: [2, [1, 2]]
    skip_bad: [false, [true]]
    output: [null, [path, null]]
    steps: [null, [2, null]]
    epochs: [null, [2, null]]
    minutes: [null, [0.5, null]]
    stop_after: [null, [2, null]]
    max_minutes: [null, [0.5, null]]
    batch_size: [null, [2, null]]
    micro_batch_size: [null, [2, null]]
    clip_norm: [null, [0.5, null]]
    ema: [null, [0.5, null]]
    sync_bn: [false, [true]]
    seed: [0, [2]]
    device: [auto, [text]]
    precision: [auto, [auto, fp32, bf16, fp16]]
    threads: [null, [2, null]]
    workers: [null, [2, null]]
    deterministic: [false, [true]]
    fast: [true, [true]]
    compile: [false, [true]]
    profile: [false, [true]]
    log_every: [50, [2]]
    eval_every: [1000, [2]]
    patience: [null, [2, null]]
    save_every: [1000, [2]]
    keep: [3, [2]]
    keep_every: [null, [2, null]]
    init: [null, [path, null]]
    resume_from: [null, [path, null]]
    restart: [false, [true]]
    overwrite: [false, [true]]
    given: [[], [[text]]]
    wandb.mode: [auto, [auto, online, offline, disabled]]
    wandb.project: [null, [text, null]]
    wandb.entity: [null, [text, null]]
    wandb.name: [null, [text, null]]
    wandb.artifact: [false, [true]]
    value_range: [null, [[0.5, 0.5], auto, null]]
    bands: [null, [[2], null]]
    num_classes: [null, [2, null]]
    ignore_label: [255, [2]]
    classes: [null, [path, null]]
    label_map: [[], [[text]]]
    palette: [auto, [auto, indices, colours]]
    val_root: [null, [text, null]]
    size: [0, [2]]
    encoder.name: [resnet101.tv_in1k, [text]]
    encoder.pretrained: [true, [true]]
    encoder.weights: [null, [path, null]]
    encoder.frozen_levels: [0, [0, 1, 2, 3, 4]]
    encoder.cache_gib: [4.0, [0.5]]
    encoder.mean: [null, [[0.5, 0.5, 0.5], null]]
    encoder.std: [null, [[0.5, 0.5, 0.5], null]]
    decoder.arch: [full, [full, light, mobile, compact, detail]]
    decoder.width: [256, [2]]
    decoder.dropout: [0.5, [0.5]]
    decoder.pool_at_stride_4: [true, [true]]
    decoder.patch_stride: [16, [2]]
    encoder_optimizer.algorithm: [sgd, [sgd, adam, adamw]]
    encoder_optimizer.lr: [0.0005, [0.5]]
    encoder_optimizer.momentum: [0.9, [0.5]]
    encoder_optimizer.weight_decay: [1.0e-05, [0.5]]
    encoder_optimizer.schedule: [multistep, [multistep, poly, linear]]
    encoder_optimizer.gamma: [0.5, [0.5]]
    encoder_optimizer.factors: [[], [[0.5]]]
    encoder_optimizer.warmup: [0.0, [0.5]]
    decoder_optimizer.algorithm: [sgd, [sgd, adam, adamw]]
    decoder_optimizer.lr: [0.005, [0.5]]
    decoder_optimizer.momentum: [0.9, [0.5]]
    decoder_optimizer.weight_decay: [1.0e-05, [0.5]]
    decoder_optimizer.schedule: [multistep, [multistep, poly, linear]]
    decoder_optimizer.gamma: [0.5, [0.5]]
    decoder_optimizer.factors: [[], [[0.5]]]
    decoder_optimizer.warmup: [0.0, [0.5]]
    stages.epochs: [[100, 100], [2, [2]]]
    stages.data: [null, [text, [text], null]]
    stages.root: [null, [text, [text], null]]
    stages.subset: [all, [all, sbd, voc, [all, sbd, voc]]]
    stages.batch_size: [16, [2, [2]]]
    stages.crop_size: [500, [2, [2]]]
    stages.shorter_side: [350, [2, [2]]]
    stages.low_scale: [0.5, [0.5, [0.5]]]
    stages.high_scale: [2.0, [0.5, [0.5]]]
    stages.batch_norm: [frozen, [frozen, train, [frozen, train]]]
    stages.clip_norm: [0.0, [0.5, [0.5]]]
    augment.recipe: [albumentations, [densetorch, albumentations]]
    augment.scale_chance: [0.6, [0.5]]
    augment.flip: [true, [true]]
    augment.colour: [0.0, [0.5]]
    augment.vertical_flip: [false, [true]]
    augment.rotation: [0.0, [0.5]]
    augment.blur: [0.0, [0.5]]
    augment.noise: [0.0, [0.5]]
    augment.views: [0, [2]]
    augment.rare_chance: [0.0, [0.5]]
    loss.class_weights: [[], [[0.5]]]
    loss.balance: [0.0, [0.5]]
    loss.hard_pixels: [1.0, [0.5]]
    loss.dice: [0.0, [0.5]]
    score.scales: [[1.0], [[0.5]]]
    score.flip: [false, [true]]
  presets:
    demo: {preset: demo, steps: 300, ema: 0.95, log_every: 20, eval_every: 100, save_every: 100, encoder.name: test_resnet,
      encoder.pretrained: false, decoder.arch: compact, decoder.width: 32, encoder_optimizer.algorithm: adamw, encoder_optimizer.lr: 0.005,
      encoder_optimizer.weight_decay: 0.01, encoder_optimizer.schedule: linear, encoder_optimizer.warmup: 0.03, decoder_optimizer.algorithm: adamw,
      decoder_optimizer.weight_decay: 0.01, decoder_optimizer.schedule: linear, decoder_optimizer.warmup: 0.03, stages.epochs: 12,
      stages.batch_size: 8, stages.crop_size: 96, stages.shorter_side: 96, stages.low_scale: 0.75, stages.high_scale: 1.3,
      stages.batch_norm: train, augment.recipe: densetorch, augment.colour: 0.1, loss.balance: 0.2, loss.dice: 1.0}
    quick:
      preset: quick
      steps: 1200
      ema: 0.98
      eval_every: 600
      save_every: 300
      size: 288
      encoder.name: resnet18.a1_in1k
      encoder.frozen_levels: 1
      decoder.arch: compact
      decoder.width: 64
      encoder_optimizer.algorithm: adamw
      encoder_optimizer.lr: 0.002
      encoder_optimizer.weight_decay: 0.01
      encoder_optimizer.schedule: linear
      encoder_optimizer.warmup: 0.03
      decoder_optimizer.algorithm: adamw
      decoder_optimizer.lr: 0.006
      decoder_optimizer.weight_decay: 0.01
      decoder_optimizer.schedule: linear
      decoder_optimizer.warmup: 0.03
      stages.epochs: [12, 4]
      stages.batch_size: [6, 3]
      stages.crop_size: [160, 224]
      stages.shorter_side: [160, 224]
      stages.low_scale: [0.6, 0.8]
      stages.high_scale: [1.1, 1.25]
      stages.batch_norm: [train, frozen]
      augment.recipe: densetorch
      augment.colour: 0.3
      augment.rare_chance: 0.5
      loss.balance: 0.3
      loss.dice: 1.0
    paper:
      decoder.pool_at_stride_4: false
      stages.subset: [sbd, voc]
    light-voc:
      preset: light-voc
      encoder.name: resnet50.tv_in1k
      decoder.arch: light
      stages.subset: [sbd, voc]
      stages.batch_size: 6
    light-nyud:
      preset: light-nyud
      encoder.name: resnet50.tv_in1k
      decoder.arch: light
      stages.epochs: [100, 100, 100]
      stages.batch_size: 6
      augment.recipe: densetorch
  flags:
    evaluate:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      data: [<required>, [text]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      output: [null, [path, null]]
      skip_bad: [false, [true]]
      device: [auto, [text]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      size: [null, [2, null]]
      scales: [null, [[0.5], null]]
      flip: [false, [true]]
      tile: [1536, [2]]
      root: [null, [text, null]]
      num_classes: [null, [2, null]]
      ignore_label: [null, [2, null]]
      label_map: [null, [[text], null]]
      palette: [auto, [auto, indices, colours]]
      classes: [null, [path, null]]
    predict:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      input: [<required>, [path]]
      columns: [[], [[text]]]
      output: [<required>, [path]]
      max_samples: [null, [2, null]]
      device: [auto, [text]]
      batch_size: [null, [2, null]]
      precision: [fp32, [fp32, bf16, fp16]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      size: [null, [2, null]]
      scales: [null, [[0.5], null]]
      flip: [false, [true]]
      tile: [1536, [2]]
      formats: [[mask, overlay], [[mask, overlay, probabilities, areas, coco, labelme]]]
      legend: [true, [true]]
      polygon_tolerance: [2.0, [0.5]]
    convert:
      overwrite: [false, [true]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      origin: [null, [ascend, upstream, null]]
      classes: [null, [path, null]]
      module_prefix: [false, [true]]
    export:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      output: [<required>, [path]]
    report:
      runs: [<required>, [[path]]]
      output: [report.html, [path]]
      overwrite: [false, [true]]
    dashboard:
      project: [null, [text, null]]
      entity: [null, [text, null]]
  original_flags:
    train: {enc_backbone: '50', enc_pretrained: '1', img_scale: '1', img_mean: '1', img_std: '1', augmentations_type: '1',
      dataset_type: null, train_dir: '1', train_list_path: '1', val_dir: '1', val_list_path: '1', val_batch_size: '1', stage_names: '1',
      train_download: '1', val_download: '1', num_stages: '1', epochs_per_stage: '1', train_batch_size: '1', crop_size: '1',
      shorter_side: '1', low_scale: '1', high_scale: '1', freeze_bn: '1', grad_norm: '1', val_every: '1', enc_optim_type: '1',
      enc_lr: '1', enc_momentum: '1', enc_weight_decay: '1', enc_scheduler_type: '1', enc_lr_gamma: '1', dec_optim_type: '1',
      dec_lr: '1', dec_momentum: '1', dec_weight_decay: '1', dec_scheduler_type: '1', dec_lr_gamma: '1', ckpt_dir: '1', ckpt_path: '1',
      random_seed: '1', device_type: '1', device_list: '1', local_rank: '1', evaluate: null, num_workers: '1', print_every: '1',
      lr_enc: '1', lr_dec: '1', mom_enc: '1', mom_dec: '1', wd_enc: '1', wd_dec: '1', normalise_params: '1', num_classes: '1',
      batch_size: '1'}
  python:
    package:
      PRESETS: null
      Config: null
      evaluate:
        model: [true, <required>]
        data: [true, <required>]
        options: [false, <required>]
      load:
        model: [true, <required>]
        device: [true, cpu]
    train:
      train:
        config: [true, <required>]
    predictor:
      __call__:
        image: [true, <required>]
        size: [false, null]
        scales: [false, null]
        flip: [false, false]
        tile: [false, 1536]
      network: null
      class_names: null
east:
  config:
    preset: [paper, [text]]
    data: [null, [text, null]]
    val_data: [null, [text, null]]
    columns: [[], [[text]]]
    val_fraction: [0.1, [0.5]]
    max_samples: [null, [2, null]]
    max_val_samples: [null, [2, null]]
    data_version: [2, [1, 2]]
    skip_bad: [false, [true]]
    output: [null, [path, null]]
    steps: [null, [2, null]]
    epochs: [null, [2, null]]
    minutes: [null, [0.5, null]]
    stop_after: [null, [2, null]]
    max_minutes: [null, [0.5, null]]
    batch_size: [null, [2, null]]
    micro_batch_size: [null, [2, null]]
    clip_norm: [null, [0.5, null]]
    ema: [null, [0.5, null]]
    sync_bn: [false, [true]]
    seed: [0, [2]]
    device: [auto, [text]]
    precision: [auto, [auto, fp32, bf16, fp16]]
    threads: [null, [2, null]]
    workers: [null, [2, null]]
    deterministic: [false, [true]]
    fast: [true, [true]]
    compile: [false, [true]]
    profile: [false, [true]]
    log_every: [50, [2]]
    eval_every: [1000, [2]]
    patience: [null, [2, null]]
    save_every: [1000, [2]]
    keep: [3, [2]]
    keep_every: [null, [2, null]]
    init: [null, [path, null]]
    resume_from: [null, [path, null]]
    restart: [false, [true]]
    overwrite: [false, [true]]
    given: [[], [[text]]]
    wandb.mode: [auto, [auto, online, offline, disabled]]
    wandb.project: [null, [text, null]]
    wandb.entity: [null, [text, null]]
    wandb.name: [null, [text, null]]
    wandb.artifact: [false, [true]]
    value_range: [null, [[0.5, 0.5], auto, null]]
    bands: [null, [[2], null]]
    sizes: [[256, 384, 512, 640, 736], [[2]]]
    size: [null, [2, null]]
    stage_epochs: [60, [2]]
    optimizer: [adam, [adam, adamw]]
    lr: [0.0005, [0.5]]
    weight_decay: [0.0005, [0.5]]
    schedule: [cosine_by_epoch, [cosine_by_epoch, cosine]]
    warmup: [0.0, [0.5]]
    tune_thresholds: [true, [true]]
    network.head: [ends, [ends, kernel]]
    network.encoder: [vgg, [text]]
    network.pretrained: [true, [true]]
    network.weights: [null, [path, null]]
    network.levels: [4, [3, 4]]
    network.width: [1.0, [0.5]]
    network.freeze_stem: [false, [true]]
    network.freeze_bn: [false, [true]]
    resize.mode: [squash, [squash, fit, scale, pyramid]]
    resize.scale: [null, [0.5, null]]
    resize.text_height: [22.0, [0.5]]
    resize.resampling: [nearest, [nearest, bilinear]]
    resize.max_size: [null, [2, null]]
    resize.octaves: [1, [2]]
    augment.crop: [null, [2, null]]
    augment.crop_height: [null, [2, null]]
    augment.on_text: [0.8, [0.5]]
    augment.zoom: [1.0, [0.5]]
    augment.stretch: [1.0, [0.5]]
    augment.rotation: [0.0, [0.5]]
    augment.rotated: [0.3, [0.5]]
    augment.colour: [0.0, [0.5]]
    augment.mirrored: [0.0, [0.5]]
    augment.rendered: [0.0, [0.5]]
    augment.rendered_words: [1, [2]]
    labels.shrink: [0.2, [0.5]]
    labels.end_length: [0.6, [0.5]]
    labels.favour_small: [false, [true]]
    labels.as_original: [false, [true]]
    loss.kind: [original, [original, logits]]
    loss.inside: [4.0, [0.5]]
    loss.code: [1.0, [0.5]]
    loss.offsets: [1.0, [0.5]]
    loss.dice: [1.0, [0.5]]
    decode.pixel_threshold: [0.9, [0.5]]
    decode.side_threshold: [0.9, [0.5]]
    decode.end_threshold: [0.1, [0.5]]
    decode.min_confidence: [0.0, [0.5]]
    decode.recover: [true, [true]]
    decode.split: [true, [true]]
    decode.shape: [rotated, [upright, rotated, polygon]]
  presets:
    demo:
      preset: demo
      steps: 120
      batch_size: 8
      clip_norm: 5.0
      ema: 0.9
      log_every: 20
      eval_every: 20
      save_every: 60
      sizes: [160]
      optimizer: adamw
      lr: 0.004
      weight_decay: 0.05
      schedule: cosine
      warmup: 0.04
      network.encoder: resnet10t
      network.pretrained: false
      network.levels: 3
      resize.mode: fit
      resize.resampling: bilinear
      augment.crop: 96
      augment.zoom: 1.15
      labels.shrink: 0.25
      labels.end_length: 0.8
      labels.favour_small: true
      loss.kind: logits
      loss.inside: 6.0
      loss.code: 0.5
      decode.pixel_threshold: 0.5
      decode.min_confidence: 0.7
    quick:
      preset: quick
      steps: 2200
      batch_size: 6
      clip_norm: 5.0
      ema: 0.99
      eval_every: 550
      save_every: 550
      sizes: [256]
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      schedule: cosine
      warmup: 0.04
      network.encoder: resnet18.a1_in1k
      network.levels: 3
      resize.mode: scale
      resize.resampling: bilinear
      augment.crop: 128
      augment.zoom: 1.35
      augment.stretch: 1.2
      augment.rotation: 60.0
      augment.rotated: 0.25
      augment.colour: 0.7
      labels.shrink: 0.25
      labels.end_length: 0.8
      labels.favour_small: true
      loss.kind: logits
      loss.inside: 6.0
      loss.code: 0.5
      decode.pixel_threshold: 0.5
      decode.min_confidence: 0.7
    paper: {}
  flags:
    evaluate:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      data: [<required>, [text]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      output: [null, [path, null]]
      skip_bad: [false, [true]]
      device: [auto, [text]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      size: [null, [2, null]]
      scale: [null, [0.5, null]]
      tile: [1536, [2]]
      pixel_threshold: [null, [0.5, null]]
      side_threshold: [null, [0.5, null]]
      end_threshold: [null, [0.5, null]]
      min_confidence: [null, [0.5, null]]
      shape: [null, [upright, rotated, polygon, null]]
      plain_decoding: [false, [true]]
    predict:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      input: [<required>, [path]]
      columns: [[], [[text]]]
      output: [<required>, [path]]
      max_samples: [null, [2, null]]
      device: [auto, [text]]
      batch_size: [null, [2, null]]
      precision: [fp32, [fp32, bf16, fp16]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      size: [null, [2, null]]
      scale: [null, [0.5, null]]
      tile: [1536, [2]]
      pixel_threshold: [null, [0.5, null]]
      side_threshold: [null, [0.5, null]]
      end_threshold: [null, [0.5, null]]
      min_confidence: [null, [0.5, null]]
      shape: [null, [upright, rotated, polygon, null]]
      plain_decoding: [false, [true]]
      formats: [[icdar, json, overlay], [[icdar, json, overlay, paddleocr, labelme]]]
      dpi: [200, [2]]
      crops: [false, [true]]
      zip: [false, [true]]
    convert:
      overwrite: [false, [true]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      size: [null, [2, null]]
      module_prefix: [false, [true]]
    export:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      output: [<required>, [path]]
    report:
      runs: [<required>, [[path]]]
      output: [report.html, [path]]
      overwrite: [false, [true]]
    dashboard:
      project: [null, [text, null]]
      entity: [null, [text, null]]
  original_flags:
    train: {data_dir: '1', data_path: '1', train_task_id: '1', max_train_img_size: '1', epoch_num: '1', val_interval: '1',
      pth_path: '1', apex: '1', decay: '1', validation_split_ratio: '1', locked_layers: '1', lambda_inside_score_loss: '1',
      lambda_side_vertex_code_loss: '1', lambda_side_vertex_coord_loss: '1', shrink_ratio: '1', shrink_side_ratio: '1', pixel_threshold: '1',
      side_vertex_pixel_threshold: '1', trunc_threshold: '1', epsilon: '1', pixel_size: '1', iou_threshold: '1', total_img: '1',
      local_rank: '1', gen_origin_img: '1', draw_gt_quad: '1', draw_act_quad: '1', initial_epoch: '1', load_weights: '1',
      num_channels: '1', model_summary: '1'}
    evaluate: {pth_path: '1', max_predict_img_size: '1', threshold: '1', side_vertex_pixel_threshold: '1', trunc_threshold: '1',
      apex: '1', local_rank: '1'}
    predict: {pth_path: '1', max_predict_img_size: '1', threshold: '1', side_vertex_pixel_threshold: '1', trunc_threshold: '1',
      apex: '1', local_rank: '1', img_path: '1', predict_cut_text_line: '1', predict_write2txt: '1', quiet: '1'}
  python:
    package:
      PRESETS: null
      Config: null
      evaluate:
        model: [true, <required>]
        data: [true, <required>]
        options: [false, <required>]
      load:
        model: [true, <required>]
        device: [true, cpu]
    train:
      train:
        config: [true, <required>]
    predictor:
      __call__:
        image: [true, <required>]
        size: [false, null]
        scale: [false, null]
        min_confidence: [false, null]
        shape: [false, null]
      network: null
      crops:
        image: [true, <required>]
        detections: [true, <required>]
    detections:
      __len__: {}
      confidences: null
      lines: null
      order: null
      polygons: null
      quads: null
c3dpo:
  config:
    preset: [paper, [text]]
    data: [null, [text, null]]
    val_data: [null, [text, null]]
    columns: [[], [[text]]]
    val_fraction: [0.1, [0.5]]
    max_samples: [null, [2, null]]
    max_val_samples: [null, [2, null]]
    data_version: [2, [1, 2]]
    skip_bad: [false, [true]]
    output: [null, [path, null]]
    steps: [null, [2, null]]
    epochs: [null, [2, null]]
    minutes: [null, [0.5, null]]
    stop_after: [null, [2, null]]
    max_minutes: [null, [0.5, null]]
    batch_size: [1024, [2, null]]
    micro_batch_size: [null, [2, null]]
    clip_norm: [null, [0.5, null]]
    ema: [null, [0.5, null]]
    sync_bn: [false, [true]]
    seed: [0, [2]]
    device: [auto, [text]]
    precision: [auto, [auto, fp32, bf16, fp16]]
    threads: [null, [2, null]]
    workers: [null, [2, null]]
    deterministic: [false, [true]]
    fast: [true, [true]]
    compile: [false, [true]]
    profile: [false, [true]]
    log_every: [50, [2]]
    eval_every: [1000, [2]]
    patience: [null, [2, null]]
    save_every: [1000, [2]]
    keep: [3, [2]]
    keep_every: [null, [2, null]]
    init: [null, [path, null]]
    resume_from: [null, [path, null]]
    restart: [false, [true]]
    overwrite: [false, [true]]
    given: [[], [[text]]]
    wandb.mode: [auto, [auto, online, offline, disabled]]
    wandb.project: [null, [text, null]]
    wandb.entity: [null, [text, null]]
    wandb.name: [null, [text, null]]
    wandb.artifact: [false, [true]]
    min_confidence: [0.5, [0.5]]
    zeros: [auto, [auto, missing, valid]]
    image_size: [null, [[2, 2], null]]
    min_points: [1, [2]]
    skeleton: [null, [text, null]]
    labels_3d: [false, [true]]
    settle_mirror: [true, [true]]
    protocol: [null, [h36m, pascal3d, up3d, null]]
    network.width: [1024, [2]]
    network.blocks: [6, [2]]
    network.basis: [10, [2]]
    network.rotation: [vector, [vector, axes]]
    network.init_std: [0.01, [0.5]]
    network.separate_views: [true, [true]]
    network.freeze_bn: [false, [true]]
    canonical.use: [true, [true]]
    canonical.width: [1024, [2]]
    canonical.blocks: [6, [2]]
    canonical.samples: [4, [2]]
    canonical.angle: [3.141592653589793, [0.5]]
    normalize.center: [mean, [mean, root]]
    normalize.root: [0, [2]]
    normalize.scale: [auto, [auto, sample, fixed]]
    normalize.radius: [1.0, [0.5]]
    normalize.rescale: [1.0, [0.5]]
    camera.projection: [orthographic, [orthographic, perspective, original_perspective]]
    camera.intrinsics: [null, [[0.5, 0.5, 0.5, 0.5], null]]
    camera.fit_translation: [false, [true]]
    camera.translation: [false, [true]]
    camera.flat_translation: [false, [true]]
    camera.scale: [false, [true]]
    camera.depth_offset: [0.0, [0.5]]
    camera.min_depth: [0.1, [0.5]]
    camera.keep_visible: [true, [true]]
    augment.turn: [true, [true]]
    augment.turn_angle: [0.3925, [0.5]]
    augment.equivariance: [true, [true]]
    augment.equivariance_angle: [0.3925, [0.5]]
    augment.occlusion: [0.0, [0.5]]
    augment.occluded_share: [0.7, [0.5]]
    augment.noise: [0.0, [0.5]]
    loss.reprojection: [1.0, [0.5]]
    loss.canonicalization: [1.0, [0.5]]
    loss.rigidity: [0.0, [0.5]]
    loss.compactness: [0.0, [0.5]]
    loss.depth: [1.0, [0.5]]
    loss.huber: [0.01, [0.5]]
    loss.average: [points, [points, samples]]
    optimizer.kind: [sgd, [sgd, adagrad, adam, adamw]]
    optimizer.lr: [0.001, [0.5]]
    optimizer.momentum: [0.9, [0.5]]
    optimizer.betas: [[0.9, 0.999], [[0.5, 0.5]]]
    optimizer.weight_decay: [0.0005, [0.5]]
    schedule.policy: [multistep, [multistep, linear]]
    schedule.epochs: [90, [2]]
    schedule.rigid_epochs: [0, [2]]
    schedule.rigid_steps: [0, [2]]
    schedule.milestones: [[60, 80], [[2]]]
    schedule.gamma: [0.1, [0.5]]
    schedule.epoch_samples: [1249280, [2, null]]
    regressor.use: [false, [true]]
    regressor.width: [256, [2]]
    regressor.blocks: [6, [2]]
    regressor.epochs: [900, [2]]
    regressor.batch_size: [256, [2]]
    synthesis.neighbours: [true, [true]]
    synthesis.max_shapes: [null, [2, null]]
    synthesis.symmetry: [true, [true]]
    synthesis.bone_lengths: [0.2, [0.5]]
    synthesis.joint_shift: [0.15, [0.5]]
    synthesis.limb_swap: [0.35, [0.5]]
    synthesis.swing: [0.5, [0.5]]
    synthesis.bend: [0.12, [0.5]]
    synthesis.orbit: [0.4, [0.5]]
    synthesis.tilt: [0.15, [0.5]]
    synthesis.perspective: [0.2, [0.5]]
    synthesis.noise: [0.04, [0.5]]
  presets:
    demo: {preset: demo, steps: 2500, batch_size: 128, log_every: 100, eval_every: 500, save_every: 500, min_points: 3, network.width: 128,
      network.blocks: 2, network.basis: 12, network.rotation: axes, network.separate_views: false, canonical.width: 128, canonical.blocks: 2,
      canonical.samples: 1, camera.fit_translation: true, augment.occlusion: 0.4, loss.canonicalization: 0.5, loss.rigidity: 3.0,
      loss.compactness: 0.05, optimizer.kind: adamw, optimizer.lr: 0.003, optimizer.weight_decay: 0.02, schedule.policy: linear,
      schedule.rigid_epochs: 10}
    quick: {preset: quick, steps: 20000, batch_size: 256, log_every: 200, eval_every: 2500, save_every: 2500, min_points: 3,
      network.width: 256, network.blocks: 2, network.basis: 40, network.rotation: axes, network.separate_views: false, canonical.width: 256,
      canonical.blocks: 2, canonical.samples: 1, camera.fit_translation: true, augment.occlusion: 0.4, loss.canonicalization: 0.5,
      loss.rigidity: 3.0, loss.compactness: 0.05, optimizer.kind: adamw, optimizer.lr: 0.003, optimizer.weight_decay: 0.02,
      schedule.policy: linear, schedule.rigid_epochs: 2, schedule.rigid_steps: 400}
    paper: {}
    pascal3d:
      preset: pascal3d
      normalize.rescale: 0.01
      camera.fit_translation: true
      schedule.epochs: 60
      schedule.milestones: [20, 40]
      schedule.epoch_samples: 4997120
    up3d:
      preset: up3d
      batch_size: 256
      network.basis: 50
      camera.fit_translation: true
      augment.turn_angle: 3.14
      schedule.epochs: 70
      schedule.milestones: [50, 60]
      schedule.epoch_samples: 2700032
  flags:
    evaluate:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      data: [<required>, [text]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      output: [null, [path, null]]
      skip_bad: [false, [true]]
      device: [auto, [text]]
      fast: [true, [true]]
      min_confidence: [null, [0.5, null]]
      zeros: [auto, [auto, missing, valid]]
      image_size: [null, [[2, 2], null]]
      intrinsics: [null, [[0.5, 0.5, 0.5, 0.5], null]]
      skeleton: [null, [h36m, coco17, body25, body25b, halpe26, mediapipe33, null]]
      protocol: [null, [h36m, pascal3d, up3d, null]]
    predict:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      input: [<required>, [path]]
      columns: [[], [[text]]]
      output: [<required>, [path]]
      max_samples: [null, [2, null]]
      device: [auto, [text]]
      batch_size: [null, [2, null]]
      precision: [fp32, [fp32, bf16, fp16]]
      fast: [true, [true]]
      min_confidence: [null, [0.5, null]]
      zeros: [auto, [auto, missing, valid]]
      image_size: [null, [[2, 2], null]]
      intrinsics: [null, [[0.5, 0.5, 0.5, 0.5], null]]
      skeleton: [null, [h36m, coco17, body25, body25b, halpe26, mediapipe33, null]]
      mirror: [false, [true]]
      fps: [null, [0.5, null]]
      smoothing: [6.0, [0.5]]
      max_gap: [0.25, [0.5]]
      steady_bones: [true, [true]]
      subject_size: [null, [0.5, null]]
      formats: [null, [[npz, png, csv, trc, glb, mp4], null]]
    convert:
      overwrite: [false, [true]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      settings: [null, [path, null]]
      radius: [null, [0.5, null]]
      mirror: [false, [true]]
    export:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      output: [<required>, [path]]
    report:
      runs: [<required>, [[path]]]
      output: [report.html, [path]]
      overwrite: [false, [true]]
    dashboard:
      project: [null, [text, null]]
      entity: [null, [text, null]]
  original_flags:
    train: {SOLVER.breed: '1', SOLVER.lr: '1', SOLVER.momentum: '1', SOLVER.betas: '1', SOLVER.weight_decay: '1', SOLVER.lr_policy: '1',
      SOLVER.milestones: '1', SOLVER.gamma: '1', SOLVER.max_epochs: '1', DATASET.TRAIN.rand_sample: '1', DATASET.TRAIN.limit_to: '1',
      DATASET.VAL.limit_to: '1', MODEL.shape_basis_size: '1', MODEL.n_fully_connected: '1', MODEL.n_layers: '1', MODEL.weight_init_std: '1',
      MODEL.independent_phi_for_aug: '1', MODEL.keypoint_rescale: '1', MODEL.keypoint_norm_type: to_root, MODEL.root_joint: '1',
      MODEL.z_augment: '1', MODEL.z_augment_rot_angle: '1', MODEL.z_equivariance: '1', MODEL.z_equivariance_rot_angle: '1',
      MODEL.projection_type: '1', MODEL.camera_translation: '1', MODEL.camera_xy_translation: '1', MODEL.argmin_translation: '1',
      MODEL.camera_scale: '1', MODEL.perspective_depth_threshold: '1', MODEL.depth_offset: '1', MODEL.replace_keypoints_with_input: '1',
      MODEL.huber_scaling: '1', MODEL.reprojection_normalization: null, MODEL.loss_weights.l_reprojection: '1', MODEL.loss_weights.l_canonicalization: '1',
      MODEL.canonicalization.use: '1', MODEL.canonicalization.n_layers: '1', MODEL.canonicalization.n_fully_connected: '1',
      MODEL.canonicalization.n_rand_samples: '1', MODEL.canonicalization.rot_angle: '1', exp_dir: '1', resume: '1', store_checkpoints_purge: '1',
      metric_print_interval: '1', DATASET.dataset_name: '1', MODEL.connectivity_setup: '1', num_workers: '1', gpu_idx: '1',
      resume_epoch: '1', store_checkpoints: '1', visualize_interval: '1', visdom_env: '1', visdom_server: '1', visdom_port: '1',
      exp_name: '1', exp_idx: '1', model_zoo: '1', SOLVER.PARAM_GROUPS: '1', SOLVER.freeze_bn: '1', DATASET.sets_to_load: '1',
      DATASET.force_download: '1', DATASET.VAL.rand_sample: '1', DATASET.TEST.rand_sample: '1', DATASET.TEST.limit_to: '1',
      MODEL.n_keypoints: '1', MODEL.log_vars: '1', cfg_file: empty.yaml, config: empty.yaml}
  python:
    package:
      PRESETS: null
      Config: null
      evaluate:
        model: [true, <required>]
        data: [true, <required>]
        options: [false, <required>]
      load:
        model: [true, <required>]
        device: [true, cpu]
    train:
      train:
        config: [true, <required>]
    predictor:
      __call__:
        points: [true, <required>]
        visible: [true, null]
        class_mask: [false, null]
        K: [false, null]
        mirror: [false, false]
        skeleton: [false, null]
        fps: [false, null]
      network: null
      bones: null
      names: null
face3d:
  config:
    preset: [paper, [text]]
    data: [null, [text, null]]
    val_data: [null, [text, null]]
    columns: [[], [[text]]]
    val_fraction: [0.1, [0.5]]
    max_samples: [null, [2, null]]
    max_val_samples: [null, [2, null]]
    data_version: [2, [1, 2]]
    skip_bad: [false, [true]]
    output: [null, [path, null]]
    steps: [null, [2, null]]
    epochs: [null, [2, null]]
    minutes: [null, [0.5, null]]
    stop_after: [null, [2, null]]
    max_minutes: [null, [0.5, null]]
    batch_size: [32, [2, null]]
    micro_batch_size: [null, [2, null]]
    clip_norm: [null, [0.5, null]]
    ema: [null, [0.5, null]]
    sync_bn: [false, [true]]
    seed: [0, [2]]
    device: [auto, [text]]
    precision: [auto, [auto, fp32, bf16, fp16]]
    threads: [null, [2, null]]
    workers: [null, [2, null]]
    deterministic: [false, [true]]
    fast: [true, [true]]
    compile: [false, [true]]
    profile: [false, [true]]
    log_every: [50, [2]]
    eval_every: [1000, [2]]
    patience: [null, [2, null]]
    save_every: [1000, [2]]
    keep: [3, [2]]
    keep_every: [null, [2, null]]
    init: [null, [path, null]]
    resume_from: [null, [path, null]]
    restart: [false, [true]]
    overwrite: [false, [true]]
    given: [[], [[text]]]
    wandb.mode: [auto, [auto, online, offline, disabled]]
    wandb.project: [null, [text, null]]
    wandb.entity: [null, [text, null]]
    wandb.name: [null, [text, null]]
    wandb.artifact: [false, [true]]
    value_range: [null, [[0.5, 0.5], auto, null]]
    bands: [null, [[2], null]]
    face_model: [null, [path, null]]
    arcface: [null, [path, null]]
    data_root: [null, [path, null]]
    y_axis: [auto, [auto, up, down]]
    shuffle: [true, [true]]
    lr: [0.0001, [0.5]]
    network.encoder: [resnet50.tv_in1k, [text]]
    network.pretrained: [true, [true]]
    network.weights: [null, [path, null]]
    network.levels: [4, [1, 2, 3, 4]]
    network.shrink: [1, [2]]
    network.normalize: [false, [true]]
    network.head: [pooled, [pooled, random, spatial, landmarks]]
    network.freeze_bn: [false, [true]]
    camera.size: [224, [2]]
    camera.focal: [1015.0, [0.5]]
    camera.distance: [10.0, [0.5]]
    camera.near: [5.0, [0.5]]
    camera.far: [15.0, [0.5]]
    loss.color: [1.92, [0.5]]
    loss.feat: [0.2, [0.5]]
    loss.lm: [0.0016, [0.5]]
    loss.reg: [0.0003, [0.5]]
    loss.reg_id: [1.0, [0.5]]
    loss.reg_exp: [0.8, [0.5]]
    loss.reg_tex: [0.017, [0.5]]
    loss.centring: [0.0, [0.5]]
    loss.gamma: [10.0, [0.5]]
    loss.reflc: [5.0, [0.5]]
    loss.lm_emphasis: [20.0, [0.5]]
    loss.inner_face: [true, [true]]
    loss.align_by_labels: [false, [true]]
    augment.shift: [10, [2]]
    augment.scale: [0.1, [0.5]]
    augment.rotation: [10.0, [0.5]]
    augment.flip: [true, [true]]
    augment.exposure: [0.0, [0.5]]
    augment.margin: [0, [2]]
    augment.resample: [bicubic, [bicubic, bilinear, nearest]]
    landmarks.size: [128, [2]]
    landmarks.frozen_levels: [0, [2]]
    landmarks.jaw: [outline, [outline, fixed]]
    landmarks.renders: [300, [2]]
    landmarks.occlusion: [0.3, [0.5]]
    landmarks.background: [0.15, [0.5]]
    landmarks.light: [0.4, [0.5]]
    landmarks.blur: [0.25, [0.5]]
    landmarks.border: [0.08, [0.5]]
    landmarks.render: [0.2, [0.5]]
    landmarks.loose: [0.2, [0.5]]
    landmarks.negative: [0.08, [0.5]]
    schedule.policy: [step, [step, cosine, linear, plateau, warmup]]
    schedule.epochs: [20, [2]]
    schedule.step_epochs: [10, [2]]
    schedule.first_epoch: [1, [2]]
  presets:
    demo: {preset: demo, steps: 150, batch_size: 8, log_every: 10, eval_every: 50, save_every: 50, lr: 0.002, network.encoder: resnet10t,
      network.pretrained: false, network.levels: 2, network.shrink: 4, network.normalize: true, network.head: spatial, loss.color: 3.0,
      loss.lm: 0.003, loss.reg_id: 0.5, loss.reg_exp: 2.0, loss.reflc: 1.0, loss.lm_emphasis: 1.0, augment.shift: 6, augment.scale: 0.05,
      augment.rotation: 8.0, augment.margin: 32, augment.resample: nearest, schedule.policy: warmup}
    quick: {preset: quick, steps: 1400, batch_size: 8, eval_every: 350, save_every: 350, lr: 0.001, network.encoder: resnet18.a1_in1k,
      network.levels: 3, network.shrink: 2, network.normalize: true, network.head: spatial, loss.color: 3.0, loss.lm: 0.003,
      loss.reg_id: 0.5, loss.reg_exp: 20.0, loss.centring: 0.003, loss.reflc: 1.0, loss.lm_emphasis: 1.0, augment.shift: 12,
      augment.scale: 0.12, augment.rotation: 15.0, augment.exposure: 0.15, augment.margin: 32, augment.resample: nearest,
      schedule.policy: warmup}
    paper: {sync_bn: true, log_every: 100, eval_every: 5000, save_every: 5000}
  flags:
    evaluate:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      data: [<required>, [text]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      output: [null, [path, null]]
      skip_bad: [false, [true]]
      device: [auto, [text]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      face_model: [null, [path, null]]
      data_root: [null, [path, null]]
      y_axis: [auto, [auto, up, down]]
    predict:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      input: [<required>, [path]]
      columns: [[], [[text]]]
      output: [<required>, [path]]
      max_samples: [null, [2, null]]
      device: [auto, [text]]
      batch_size: [null, [2, null]]
      precision: [fp32, [fp32, bf16, fp16]]
      fast: [true, [true]]
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      face_model: [null, [path, null]]
      cropped: [false, [true]]
      detector: [null, [text, null]]
      refine: [0, [2]]
      formats: [[obj, mat, png], [[obj, mat, png, photo, neutral, textured, glb, all]]]
      texture_size: [512, [2]]
    convert:
      overwrite: [false, [true]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      face_model: [null, [path, null]]
      camera.size: [224, [2]]
      camera.focal: [1015.0, [0.5]]
      camera.distance: [10.0, [0.5]]
      camera.near: [5.0, [0.5]]
      camera.far: [15.0, [0.5]]
    export:
      overwrite: [false, [true]]
      model: [<required>, [text]]
      output: [<required>, [path]]
    fit:
      value_range: [null, [[0.5, 0.5], auto, null]]
      bands: [null, [[2], null]]
      input: [<required>, [path]]
      output: [<required>, [path]]
      face_model: [<required>, [path]]
      landmarks: [null, [path, null]]
      y_axis: [auto, [auto, up, down]]
      jaw: [auto, [outline, fixed, auto]]
      same_person: [false, [true]]
      refine: [0, [2]]
      formats: [[obj, mat, png, glb], [[obj, mat, png, photo, neutral, textured, glb, all]]]
      texture_size: [512, [2]]
      columns: [[], [[text]]]
      max_samples: [null, [2, null]]
      overwrite: [false, [true]]
      fast: [true, [true]]
    label:
      input: [<required>, [path]]
      output: [<required>, [path]]
      model: [<required>, [text]]
      face_model: [null, [path, null]]
      overwrite: [false, [true]]
      device: [auto, [text]]
    report:
      runs: [<required>, [[path]]]
      output: [report.html, [path]]
      overwrite: [false, [true]]
    dashboard:
      project: [null, [text, null]]
      entity: [null, [text, null]]
  original_flags:
    train: {name: '1', checkpoints_dir: '1', suffix: '1', data_root: '1', flist: '1', flist_val: '1', max_dataset_size: '1',
      batch_size_val: '1', eval_batch_nums: '1', num_threads: '1', serial_batches: '1', use_aug: '1', preprocess: '1', shift_pixs: '1',
      scale_delta: '1', rot_angle: '1', n_epochs: '1', lr_policy: '1', lr_decay_epochs: '1', epoch_count: '1', net_recon: resnet50,
      init_path: '1', use_last_fc: '1', net_recog: '1', net_recog_path: '1', use_predef_M: '1', bfm_folder: '1', bfm_model: '1',
      use_crop_face: '1', focal: '1', center: '1', camera_d: '1', z_near: '1', z_far: '1', use_opengl: '1', w_color: '1',
      w_feat: '1', w_lm: '1', w_reg: '1', w_gamma: '1', w_reflc: '1', w_id: '1', w_exp: '1', w_tex: '1', print_freq: '1',
      evaluation_freq: '1', save_latest_freq: '1', display_per_batch: '1', save_epoch_freq: '1', save_by_iter: '1', display_freq: '1',
      vis_batch_nums: '1', add_image: '1', verbose: '1', continue_train: '1', pretrained_name: '1', epoch: '1', gpu_ids: '1',
      use_ddp: '1', ddp_port: '1', world_size: '1', model: facerecon, dataset_mode: flist, phase: train}
    predict: {name: '1', checkpoints_dir: '1', suffix: '1', epoch: '1', img_folder: '1', bfm_folder: '1', bfm_model: '1',
      net_recon: '1', use_last_fc: '1', init_path: '1', focal: '1', center: '1', camera_d: '1', z_near: '1', z_far: '1', use_opengl: '1',
      gpu_ids: '1', use_ddp: '1', ddp_port: '1', world_size: '1', phase: '1', dataset_mode: '1'}
  python:
    package:
      PRESETS: null
      Config: null
      evaluate:
        model: [true, <required>]
        data: [true, <required>]
        options: [false, <required>]
      load:
        model: [true, <required>]
        face_model: [true, null]
        device: [true, cpu]
    train:
      train:
        config: [true, <required>]
    predictor:
      __call__:
        image: [true, <required>]
        points: [false, null]
        cropped: [false, false]
        refine: [false, 0]
      network: null
    face:
      albedo: null
      alignment: null
      bad_fit: null
      camera: null
      coefficients: null
      colours: null
      confidence: null
      crop: null
      expressions: null
      fit_error: null
      landmarks: null
      neutral: null
      pose: null
      posed: null
      render: null
      shape: null
      to_json: {}
      triangles: null
      vertices: null
    camera: {matrix: null, rotation: null, translation: null}
    alignment:
      corner: null
      cut:
        photo: [true, <required>]
      matrix: null
      photo_size: null
      resized: null
      side: null
      to_crop:
        points: [true, <required>]
      to_photo:
        points: [true, <required>]
      widened:
        margin: [true, <required>]
api:
  BadSample:
    abstract: []
    parameters: null
  BaseStoredModel:
    abstract: []
    parameters:
      spec: [true, <required>]
      weights: [true, <required>]
      source: [true, <required>]
  Batch:
    abstract: [__getitem__, __iter__, __len__]
    parameters: null
  Converter:
    abstract: []
    parameters: null
  Dataset:
    abstract: [discover, draw, from_table, inspect, row, samples, write_demo]
    parameters: null
  Goal:
    abstract: []
    parameters:
      metric: [true, <required>]
      higher_is_better: [true, <required>]
  ImageFile:
    abstract: []
    parameters:
      name: [true, <required>]
      source: [true, <required>]
      mapping: [true, <object>]
  Mean:
    abstract: []
    parameters: null
  OnnxSpec:
    abstract: []
    parameters:
      examples: [false, <required>]
      free_axes: [false, <required>]
      outputs: [false, <required>]
      metadata: [false, <required>]
  OptimizerSpec:
    abstract: []
    parameters:
      parameters: [true, <required>]
      algorithm: [true, <required>]
      lr: [true, <required>]
      schedule: [true, <object>]
      options: [true, <object>]
  Panels:
    abstract: []
    parameters:
      scores: [false, <required>]
      losses: [false, <required>]
      optimizers: [false, <required>]
      media: [false, <required>]
      tables: [false, []]
  Picture:
    abstract: []
    parameters:
      image: [true, <required>]
      caption: [true, '']
      masks: [true, []]
      point_clouds: [true, []]
      meshes: [true, []]
  PicturePredictor:
    abstract: [build, forward, onnx_spec, postprocess, preprocess, render, scorer, write]
    parameters: null
  Prepared:
    abstract: []
    parameters:
      inputs: [true, <required>]
      context: [true, <required>]
  Record:
    abstract: []
    parameters:
      file: [false, <required>]
      digest: [false, <required>]
      group: [false, '']
      stratum: [false, 0]
  SampleKey:
    abstract: []
    parameters:
      index: [true, <required>]
      seed: [true, <required>]
  Samples:
    abstract: [__len__, batch, describe]
    parameters: null
  Stage:
    abstract: []
    parameters:
      name: [false, <required>]
      samples: [false, <required>]
      optimizers: [false, <required>]
      val: [false, null]
      epochs: [false, 1]
      min_steps: [false, 0]
      batch_size: [false, 1]
      clip_norm: [false, null]
      clip_each: [false, false]
      keep_optimizers: [false, false]
      eval_modules: [false, []]
      shuffle: [false, true]
  Task:
    abstract: [evaluate, forward, model_settings, stages, summarize, visualize]
    parameters: null
  TaskDefinition:
    abstract: []
    parameters:
      name: [false, <required>]
      description: [false, <required>]
      presets: [false, <required>]
      dataset: [false, <required>]
      task: [false, <required>]
      predictor: [false, <required>]
      recipe: [false, null]
      panels: [false, null]
      arguments: [false, <object>]
      legacy_flags: [false, <object>]
      extra_commands: [false, <object>]
  TrainConfig:
    abstract: []
    parameters:
      preset: [false, paper]
      data: [false, null]
      val_data: [false, null]
      columns: [false, []]
      val_fraction: [false, 0.1]
      max_samples: [false, null]
      max_val_samples: [false, null]
      data_version: [false, 2]
      skip_bad: [false, false]
      output: [false, null]
      steps: [false, null]
      epochs: [false, null]
      minutes: [false, null]
      stop_after: [false, null]
      max_minutes: [false, null]
      batch_size: [false, null]
      micro_batch_size: [false, null]
      clip_norm: [false, null]
      ema: [false, null]
      sync_bn: [false, false]
      seed: [false, 0]
      device: [false, auto]
      precision: [false, auto]
      threads: [false, null]
      workers: [false, null]
      deterministic: [false, false]
      fast: [false, true]
      compile: [false, false]
      profile: [false, false]
      log_every: [false, 50]
      eval_every: [false, 1000]
      patience: [false, null]
      save_every: [false, 1000]
      keep: [false, 3]
      keep_every: [false, null]
      init: [false, null]
      resume_from: [false, null]
      restart: [false, false]
      overwrite: [false, false]
      given: [false, []]
      wandb: [false, <object>]
  find_images:
    abstract: []
    parameters:
      folder: [true, <required>]
  split_folders:
    abstract: []
    parameters:
      root: [true, <required>]
  to_image:
    abstract: []
    parameters:
      pixels: [true, <required>]
  to_tensor:
    abstract: []
    parameters:
      image: [true, <required>]

# The flags of the originals, by task and command, each with a value that it accepts (null: only the name is checked).
cyclegan:
  train: {dataroot: '1', name: '1', checkpoints_dir: '1', suffix: '1', model: cycle_gan, gpu_ids: '1', verbose: '1',
    input_nc: '1', output_nc: '1', ngf: '1', ndf: '1', netG: resnet_9blocks, netD: basic, n_layers_D: '1', norm: '1',
    no_dropout: '1', dataset_mode: '1', phase: '1', serial_batches: '1', num_threads: '1', max_dataset_size: '1',
    n_epochs: '1', n_epochs_decay: '1', lr_policy: '1', lr_decay_iters: '1', epoch_count: '1', gan_mode: '1', no_lsgan: '1',
    lambda_A: '1', lambda_B: '1', lambda_identity: '1', lambda_L1: '1', continue_train: '1', epoch: '1', load_iter: '1',
    save_latest_freq: '1', print_freq: '1', save_epoch_freq: '1', save_by_iter: '1', display_freq: '1', update_html_freq: '1',
    no_html: '1', display_winsize: '1', display_id: '1', display_ncols: '1', display_server: '1', display_port: '1',
    display_env: '1', use_wandb: '1', wandb_project_name: '1', npu: '1', pu_ids: '1', distributed: '1', multiprocessing_distributed: '1',
    world_size: '1', rank: '1', gpu: '1', isapex: '1', apex_type: '1', loss_scale: '1', num_epoch: '1', num_epoch_start: '1',
    line_scale: '1', prof: '1', prof_file: '1', log_path: '1', model_ga_path: '1', model_gb_path: '1', loadweight: '1',
    cache_dataset: '1'}
  predict: {dataroot: '1', phase: '1', dataset_mode: '1', results_dir: '1', model: '1', name: '1', checkpoints_dir: '1',
    suffix: '1', epoch: '1', load_iter: '1', model_suffix: null, num_test: '1', ntest: '1', gpu_ids: '1', eval: '1',
    netG: '1', ngf: '1', norm: '1', no_dropout: '1', input_nc: '1', output_nc: '1', netD: '1', ndf: '1', n_layers_D: '1',
    init_type: '1', init_gain: '1', preprocess: '1', load_size: '1', crop_size: '1', serial_batches: '1', no_flip: '1',
    num_threads: '1', verbose: '1', display_winsize: '1', display_id: '1'}
refinenet:
  train: {enc_backbone: '50', enc_pretrained: '1', img_scale: '1', img_mean: '1', img_std: '1', augmentations_type: '1',
    dataset_type: null, train_dir: '1', train_list_path: '1', val_dir: '1', val_list_path: '1', val_batch_size: '1',
    stage_names: '1', train_download: '1', val_download: '1', num_stages: '1', epochs_per_stage: '1', train_batch_size: '1',
    crop_size: '1', shorter_side: '1', low_scale: '1', high_scale: '1', freeze_bn: '1', grad_norm: '1', val_every: '1',
    enc_optim_type: '1', enc_lr: '1', enc_momentum: '1', enc_weight_decay: '1', enc_scheduler_type: '1', enc_lr_gamma: '1',
    dec_optim_type: '1', dec_lr: '1', dec_momentum: '1', dec_weight_decay: '1', dec_scheduler_type: '1', dec_lr_gamma: '1',
    ckpt_dir: '1', ckpt_path: '1', random_seed: '1', device_type: '1', device_list: '1', local_rank: '1', evaluate: null,
    num_workers: '1', print_every: '1', lr_enc: '1', lr_dec: '1', mom_enc: '1', mom_dec: '1', wd_enc: '1', wd_dec: '1',
    normalise_params: '1', num_classes: '1', batch_size: '1'}
east:
  train: {data_dir: '1', data_path: '1', train_task_id: '1', max_train_img_size: '1', epoch_num: '1', val_interval: '1',
    pth_path: '1', apex: '1', decay: '1', validation_split_ratio: '1', locked_layers: '1', lambda_inside_score_loss: '1',
    lambda_side_vertex_code_loss: '1', lambda_side_vertex_coord_loss: '1', shrink_ratio: '1', shrink_side_ratio: '1',
    pixel_threshold: '1', side_vertex_pixel_threshold: '1', trunc_threshold: '1', epsilon: '1', pixel_size: '1',
    iou_threshold: '1', total_img: '1', local_rank: '1', gen_origin_img: '1', draw_gt_quad: '1', draw_act_quad: '1',
    initial_epoch: '1', load_weights: '1', num_channels: '1', model_summary: '1', patience: '1'}
  evaluate: {pth_path: '1', max_predict_img_size: '1', threshold: '1', side_vertex_pixel_threshold: '1', trunc_threshold: '1',
    apex: '1', local_rank: '1'}
  predict: {pth_path: '1', max_predict_img_size: '1', threshold: '1', side_vertex_pixel_threshold: '1', trunc_threshold: '1',
    apex: '1', local_rank: '1', img_path: '1', predict_cut_text_line: '1', predict_write2txt: '1', quiet: '1'}
c3dpo:
  train: {SOLVER.breed: '1', SOLVER.lr: '1', SOLVER.momentum: '1', SOLVER.betas: '1', SOLVER.weight_decay: '1',
    SOLVER.lr_policy: '1', SOLVER.milestones: '1', SOLVER.gamma: '1', SOLVER.max_epochs: '1', DATASET.TRAIN.rand_sample: '1',
    DATASET.TRAIN.limit_to: '1', DATASET.VAL.limit_to: '1', MODEL.shape_basis_size: '1', MODEL.n_fully_connected: '1',
    MODEL.n_layers: '1', MODEL.weight_init_std: '1', MODEL.independent_phi_for_aug: '1', MODEL.keypoint_rescale: '1',
    MODEL.keypoint_norm_type: to_root, MODEL.root_joint: '1', MODEL.z_augment: '1', MODEL.z_augment_rot_angle: '1',
    MODEL.z_equivariance: '1', MODEL.z_equivariance_rot_angle: '1', MODEL.projection_type: '1', MODEL.camera_translation: '1',
    MODEL.camera_xy_translation: '1', MODEL.argmin_translation: '1', MODEL.camera_scale: '1', MODEL.perspective_depth_threshold: '1',
    MODEL.depth_offset: '1', MODEL.replace_keypoints_with_input: '1', MODEL.huber_scaling: '1', MODEL.reprojection_normalization: null,
    MODEL.loss_weights.l_reprojection: '1', MODEL.loss_weights.l_canonicalization: '1', MODEL.canonicalization.use: '1',
    MODEL.canonicalization.n_layers: '1', MODEL.canonicalization.n_fully_connected: '1', MODEL.canonicalization.n_rand_samples: '1',
    MODEL.canonicalization.rot_angle: '1', exp_dir: '1', resume: '1', store_checkpoints_purge: '1', metric_print_interval: '1',
    DATASET.dataset_name: '1', MODEL.connectivity_setup: '1', num_workers: '1', gpu_idx: '1', resume_epoch: '1',
    store_checkpoints: '1', visualize_interval: '1', visdom_env: '1', visdom_server: '1', visdom_port: '1', exp_name: '1',
    exp_idx: '1', model_zoo: '1', SOLVER.PARAM_GROUPS: '1', SOLVER.freeze_bn: '1', DATASET.sets_to_load: '1', DATASET.force_download: '1',
    DATASET.VAL.rand_sample: '1', DATASET.TEST.rand_sample: '1', DATASET.TEST.limit_to: '1', MODEL.n_keypoints: '1',
    MODEL.log_vars: '1', cfg_file: empty.yaml, config: empty.yaml}
face3d:
  train: {name: '1', checkpoints_dir: '1', suffix: '1', data_root: '1', flist: '1', flist_val: '1', max_dataset_size: '1',
    batch_size_val: '1', eval_batch_nums: '1', num_threads: '1', serial_batches: '1', use_aug: '1', preprocess: '1',
    shift_pixs: '1', scale_delta: '1', rot_angle: '1', n_epochs: '1', lr_policy: '1', lr_decay_epochs: '1', epoch_count: '1',
    net_recon: resnet50, init_path: '1', use_last_fc: '1', net_recog: '1', net_recog_path: '1', use_predef_M: '1',
    bfm_folder: '1', bfm_model: '1', use_crop_face: '1', focal: '1', center: '1', camera_d: '1', z_near: '1', z_far: '1',
    use_opengl: '1', w_color: '1', w_feat: '1', w_lm: '1', w_reg: '1', w_gamma: '1', w_reflc: '1', w_id: '1', w_exp: '1',
    w_tex: '1', print_freq: '1', evaluation_freq: '1', save_latest_freq: '1', display_per_batch: '1', save_epoch_freq: '1',
    save_by_iter: '1', display_freq: '1', vis_batch_nums: '1', add_image: '1', verbose: '1', continue_train: '1',
    pretrained_name: '1', epoch: '1', gpu_ids: '1', use_ddp: '1', ddp_port: '1', world_size: '1', model: facerecon,
    dataset_mode: flist, phase: train}
  predict: {name: '1', checkpoints_dir: '1', suffix: '1', epoch: '1', img_folder: '1', bfm_folder: '1', bfm_model: '1',
    net_recon: '1', use_last_fc: '1', init_path: '1', focal: '1', center: '1', camera_d: '1', z_near: '1', z_far: '1',
    use_opengl: '1', gpu_ids: '1', use_ddp: '1', ddp_port: '1', world_size: '1', phase: '1', dataset_mode: '1'}

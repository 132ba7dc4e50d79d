"""The estimator classes and constructor parameters that the fast paths were checked against.

A parameter that is not listed for its class must have its default value. Each fast path accepts a
subset of these classes, and may restrict the values further.
"""

_TREE = """
    categorical_features ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes
    min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst
"""
_BAGGING = "bootstrap max_samples n_estimators oob_score"
_STOPPING = "early_stopping max_iter n_iter_no_change tol validation_fraction"
_LINEAR = "alpha class_weight fit_intercept max_iter tol"
_LOGISTIC = f"{_LINEAR} dual intercept_scaling penalty solver"
_ONLINE = f"{_LINEAR} {_STOPPING} shuffle"
_KERNEL = "coef0 degree gamma kernel"
_SVM = f"""
    {_KERNEL} break_ties cache_size class_weight decision_function_shape max_iter probability
    shrinking tol
"""
_DISCRIMINANT = "covariance_estimator priors shrinkage solver store_covariance tol"
_NAIVE_BAYES = "alpha class_prior fit_prior force_alpha"
_NEIGHBORS = "algorithm leaf_size metric metric_params p weights"
_SEARCH = "cv error_score estimator pre_dispatch refit return_train_score scoring"
_HALVING = f"{_SEARCH} aggressive_elimination factor max_resources min_resources resource"
_DASK_SEARCH = f"{_SEARCH} cache_cv iid scheduler"
_DASK_WRAPPER = "estimator predict_meta predict_proba_meta scoring transform_meta"
_PIPELINE = "memory steps transform_input"
_ENCODER = "categories dtype handle_unknown max_categories min_frequency"
_IMPUTER = "add_indicator keep_empty_features missing_values"
_TEXT = """
    analyzer binary decode_error dtype encoding input lowercase ngram_range preprocessor stop_words
    strip_accents token_pattern tokenizer
"""
_VOCABULARY = f"{_TEXT} max_df max_features min_df vocabulary"
_TFIDF = "norm smooth_idf sublinear_tf use_idf"
_SVD = "n_components n_oversamples power_iteration_normalizer tol"
_XGBOOST = """
    alpha base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree device
    disable_default_eval_metric early_stopping_rounds enable_categorical eta eval_metric
    feature_types feature_weights gamma grow_policy importance_type interaction_constraints lambda
    learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves
    min_child_weight min_split_loss missing monotone_constraints multi_strategy n_estimators
    normalize_type nthread num_class num_parallel_tree objective one_drop rate_drop reg_alpha
    reg_lambda sample_type sampling_method scale_pos_weight seed silent skip_drop subsample
    tree_method updater use_label_encoder validate_parameters verbosity
"""
# Training parameters and their usual aliases. LGBMClassifier also forwards its keyword arguments to
# `Booster.predict`, so prediction parameters such as `pred_early_stop` are not listed.
_LIGHTGBM = """
    alpha application auc_mu_weights bagging bagging_by_query bagging_fraction bagging_freq
    bagging_seed bin_construct_sample_cnt boost boost_from_average boosting boosting_type
    cat_feature cat_l2 cat_smooth categorical_column categorical_feature
    cegb_penalty_feature_coupled cegb_penalty_feature_lazy cegb_penalty_split cegb_tradeoff
    class_weight colsample_bynode colsample_bytree data data_random_seed data_sample_strategy
    deterministic device device_type drop_rate drop_seed early_stopping early_stopping_min_delta
    early_stopping_round early_stopping_rounds enable_bundle eta eval_at eval_metric extra_seed
    extra_trees fair_c feature_contri feature_fraction feature_fraction_bynode feature_fraction_seed
    feature_pre_filter first_metric_only force_col_wise force_row_wise forcedbins_filename
    forcedsplits_filename gpu_device_id gpu_device_id_list gpu_platform_id gpu_use_dp header
    histogram_pool_size importance_type interaction_constraints is_enable_sparse is_unbalance
    l1_regularization l2_regularization label_gain lambda lambda_l1 lambda_l2 lambdarank_norm
    lambdarank_position_bias_regularization lambdarank_truncation_level learning_rate linear_lambda
    linear_tree local_listen_port machines max_bin max_bin_by_feature max_bins max_cat_threshold
    max_cat_to_onehot max_delta_step max_depth max_drop max_iter max_leaf_nodes max_leaves metric
    metrics min_child_samples min_child_weight min_data min_data_in_bin min_data_in_leaf
    min_data_per_group min_gain_to_split min_hessian min_samples_leaf min_split_gain
    min_sum_hessian_in_leaf monotone_constraints monotone_constraints_method monotone_penalty
    multi_error_top_k n_estimators n_iter_no_change neg_bagging_fraction nthread nthreads
    num_boost_round num_class num_classes num_gpu num_grad_quant_bins num_iteration num_iterations
    num_leaves num_machines num_round num_rounds num_threads num_trees objective objective_seed
    other_rate path_smooth poisson_max_delta_step pos_bagging_fraction pre_partition
    precise_float_parser quant_train_renew_leaf random_seed refit_decay_rate reg_alpha reg_lambda
    reg_sqrt saved_feature_importance_type scale_pos_weight seed shrinkage_rate sigmoid silent
    skip_drop stochastic_rounding sub_feature sub_row subsample subsample_for_bin subsample_freq
    task time_out top_k top_rate tree_learner tweedie_variance_power two_round unbalance
    uniform_drop use_missing use_quantized_grad valid verbosity xgboost_dart_mode zero_as_missing
"""
_CATBOOST = """
    allow_writing_files auto_class_weights bagging_temperature boosting_type bootstrap_type
    border_count cat_features class_names class_weights colsample_bylevel custom_metric depth
    early_stopping_rounds eval_metric grow_policy iterations l2_leaf_reg learning_rate
    logging_level loss_function max_bin max_depth min_data_in_leaf monotone_constraints
    n_estimators nan_mode od_type od_wait one_hot_max_size random_seed random_strength reg_lambda
    rsm scale_pos_weight silent subsample task_type thread_count train_dir use_best_model
"""

_CLASSIFIERS = {
    "AdaBoostClassifier": "estimator learning_rate n_estimators",
    "BaggingClassifier": f"{_BAGGING} bootstrap_features estimator max_features",
    "BernoulliNB": f"{_NAIVE_BAYES} binarize",
    "CalibratedClassifierCV": "cv ensemble estimator method",
    "_CalibratedClassifier": "",
    "CategoricalNB": f"{_NAIVE_BAYES} min_categories",
    "ComplementNB": f"{_NAIVE_BAYES} norm",
    "DecisionTreeClassifier": f"{_TREE} splitter",
    "DecisionTreeRegressor": f"{_TREE} splitter",
    "DummyClassifier": "constant strategy",
    "ExtraTreeClassifier": f"{_TREE} splitter",
    "ExtraTreesClassifier": f"{_TREE} {_BAGGING}",
    "FixedThresholdClassifier": "estimator pos_label response_method threshold",
    "GaussianNB": "priors var_smoothing",
    "GradientBoostingClassifier": f"""
        ccp_alpha criterion init learning_rate loss max_depth max_features max_leaf_nodes
        min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf
        n_estimators subsample {_STOPPING}
    """,
    "HistGradientBoostingClassifier": f"""
        categorical_features class_weight interaction_cst l2_regularization learning_rate max_bins
        max_depth max_features max_leaf_nodes min_samples_leaf monotonic_cst scoring {_STOPPING}
    """,
    "KNeighborsClassifier": f"{_NEIGHBORS} n_neighbors",
    "LinearDiscriminantAnalysis": f"{_DISCRIMINANT} n_components",
    "LinearSVC": f"{_LINEAR} C dual intercept_scaling loss multi_class penalty",
    "LogisticRegression": f"{_LOGISTIC} C l1_ratio",
    "LogisticRegressionCV": f"""
        {_LOGISTIC} Cs alphas cv l1_ratios refit scoring use_legacy_attributes
    """,
    "MLPClassifier": f"""
        activation alpha batch_size beta_1 beta_2 epsilon hidden_layer_sizes learning_rate
        learning_rate_init max_fun momentum nesterovs_momentum power_t shuffle solver {_STOPPING}
    """,
    "MultinomialNB": _NAIVE_BAYES,
    "NearestCentroid": "metric priors shrink_threshold",
    "NuSVC": f"{_SVM} nu",
    "OneVsOneClassifier": "estimator",
    "OneVsRestClassifier": "estimator",
    "OutputCodeClassifier": "code_size estimator",
    "PassiveAggressiveClassifier": f"{_ONLINE} C average loss",
    "Perceptron": f"{_ONLINE} eta0 l1_ratio penalty",
    "QuadraticDiscriminantAnalysis": f"{_DISCRIMINANT} reg_param",
    "RadiusNeighborsClassifier": f"{_NEIGHBORS} outlier_label radius",
    "RandomForestClassifier": f"{_TREE} {_BAGGING}",
    "RidgeClassifier": f"{_LINEAR} copy_X positive solver",
    "RidgeClassifierCV": "alphas class_weight cv fit_intercept scoring store_cv_results",
    "SGDClassifier": f"{_ONLINE} average epsilon eta0 l1_ratio learning_rate loss penalty power_t",
    "SVC": f"{_SVM} C",
    "SelfTrainingClassifier": "criterion estimator k_best max_iter threshold",
    "StackingClassifier": "cv estimators final_estimator passthrough stack_method",
    "TunedThresholdClassifierCV": """
        cv estimator refit response_method scoring store_cv_results thresholds
    """,
    "VotingClassifier": "estimators flatten_transform voting weights",
    "catboost.CatBoostClassifier": _CATBOOST,
    "daskeval.LightGBMBooster": "",
    "daskeval.XGBoostBooster": "",
    "lightgbm.Booster": _LIGHTGBM,
    "lightgbm.LGBMClassifier": _LIGHTGBM,
    "xgboost.Booster": "",
    "xgboost.XGBClassifier": _XGBOOST,
    "xgboost.XGBRFClassifier": _XGBOOST,
}
_TRANSFORMERS = {
    "AdditiveChi2Sampler": "sample_interval sample_steps",
    "Binarizer": "threshold",
    "ColumnTransformer": """
        remainder sparse_threshold transformer_weights transformers verbose_feature_names_out
    """,
    "CountVectorizer": _VOCABULARY,
    "DictVectorizer": "dtype separator sort sparse",
    "FactorAnalysis": """
        iterated_power max_iter n_components noise_variance_init rotation svd_method tol
    """,
    "FastICA": "algorithm fun fun_args max_iter n_components tol w_init whiten whiten_solver",
    "FeatureHasher": "alternate_sign dtype input_type n_features",
    "FeatureUnion": "transformer_list transformer_weights verbose_feature_names_out",
    "FunctionTransformer": """
        accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args validate
    """,
    "GaussianRandomProjection": "compute_inverse_components eps n_components",
    "GenericUnivariateSelect": "mode param score_func",
    "HashingVectorizer": f"{_TEXT} alternate_sign n_features norm",
    "IncrementalPCA": "batch_size n_components whiten",
    "KBinsDiscretizer": "dtype encode n_bins quantile_method strategy subsample",
    "KNNImputer": f"{_IMPUTER} metric n_neighbors weights",
    "KernelPCA": f"""
        {_KERNEL} alpha copy_X eigen_solver fit_inverse_transform iterated_power kernel_params
        max_iter n_components remove_zero_eig tol
    """,
    "MaxAbsScaler": "clip",
    "MinMaxScaler": "clip feature_range",
    "MissingIndicator": "error_on_new features missing_values sparse",
    "Normalizer": "norm",
    "Nystroem": f"{_KERNEL} kernel_params n_components",
    "OneHotEncoder": f"{_ENCODER} drop feature_name_combiner sparse_output",
    "OrdinalEncoder": f"{_ENCODER} encoded_missing_value unknown_value",
    "PCA": f"{_SVD} iterated_power svd_solver whiten",
    "PolynomialFeatures": "degree include_bias interaction_only order",
    "PowerTransformer": "method standardize",
    "QuantileTransformer": "ignore_implicit_zeros n_quantiles output_distribution subsample",
    "RBFSampler": "gamma n_components",
    "RFE": "estimator importance_getter n_features_to_select step",
    "RFECV": "cv estimator importance_getter min_features_to_select scoring step",
    "RobustScaler": "quantile_range unit_variance with_centering with_scaling",
    "SelectFdr": "alpha score_func",
    "SelectFpr": "alpha score_func",
    "SelectFromModel": "estimator importance_getter max_features norm_order prefit threshold",
    "SelectFwe": "alpha score_func",
    "SelectKBest": "k score_func",
    "SelectPercentile": "percentile score_func",
    "SequentialFeatureSelector": "cv direction estimator n_features_to_select scoring tol",
    "SimpleImputer": f"{_IMPUTER} fill_value strategy",
    "SparseRandomProjection": "compute_inverse_components dense_output density eps n_components",
    "SplineTransformer": """
        degree extrapolation handle_missing include_bias knots n_knots order sparse_output
    """,
    "StandardScaler": "with_mean with_std",
    "TargetEncoder": "categories cv shuffle smooth target_type",
    "TfidfTransformer": _TFIDF,
    "TfidfVectorizer": f"{_VOCABULARY} {_TFIDF}",
    "TruncatedSVD": f"{_SVD} algorithm n_iter",
    "VarianceThreshold": "threshold",
}
SEARCHES = {
    "GridSearchCV": f"{_SEARCH} param_grid",
    "HalvingGridSearchCV": f"{_HALVING} param_grid",
    "HalvingRandomSearchCV": f"{_HALVING} n_candidates param_distributions",
    "RandomizedSearchCV": f"{_SEARCH} n_iter param_distributions",
    "dask_ml.GridSearchCV": f"{_DASK_SEARCH} param_grid",
    "dask_ml.RandomizedSearchCV": f"{_DASK_SEARCH} n_iter param_distributions",
}
_WRAPPERS = {
    "FrozenEstimator": "estimator",
    "Pipeline": _PIPELINE,
    "dask_ml.Incremental": f"{_DASK_WRAPPER} assume_equal_chunks shuffle_blocks",
    "dask_ml.ParallelPostFit": _DASK_WRAPPER,
    "imblearn.Pipeline": _PIPELINE,
}
_COMMON = "copy n_jobs random_state verbose warm_start"

# Before you add a class, check that its output for a row depends on that row alone.
SUPPORTED_PARAMETERS = {
    name: frozenset(f"{parameters} {_COMMON}".split())
    for name, parameters in (_CLASSIFIERS | _TRANSFORMERS | SEARCHES | _WRAPPERS).items()
}

# Parameters that accept a callable: it runs only in `fit`, or receives one document at a time.
# Any other callable, such as `kernel` or `weights`, may receive all rows and is unsupported.
# `func` is the exception: each fast path decides which functions of FunctionTransformer it accepts.
CALLABLE_PARAMETERS = frozenset(
    """
    analyzer dtype eval_metric feature_name_combiner feature_names_out fun func importance_getter
    inverse_func max_features oob_score preprocessor refit scheduler score_func scoring strategy
    strip_accents tokenizer verbose_feature_names_out
    """.split()  # noqa: SIM905
)

//! NVIDIA's assembler checks what a machine without a GPU can: that generated code is valid PTX.

use std::process::Command;

use smallvec::smallvec;

use super::dataflow::{Dataflow, Formula, Load, Store, Value};
use super::parts::Parts;
use super::ptx::KernelRecipe;
use crate::Function;

/// The functions, each taking the one before, after a matrix and a column are loaded.
fn chain_of(functions: &[Function]) -> Dataflow {
    let formula = |(index, function): (usize, &Function)| {
        let before = index.checked_sub(1).map_or(Value::Loaded(0), |it| Value::Computed(it as u8));
        let inputs = [before, Value::Loaded(1), Value::Loaded(0), Value::Zero];
        Formula { function: *function as u8, inputs, scalars: 6..6 + function.scalars() as u16 }
    };
    Dataflow {
        loads: smallvec![
            Load { operand: 2, is_column: false },
            Load { operand: 4, is_column: true }
        ],
        formulas: functions.iter().enumerate().map(formula).collect(),
        stores: smallvec![Store { operand: 2, formula: functions.len() as u8 - 1 }],
        reduced: smallvec![],
        words: 8,
    }
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_every_function_and_kind_of_skeleton_assembles() {
    let of_map = |skeleton, lanes, is_aligned, functions| KernelRecipe {
        skeleton,
        packs: 1,
        lanes,
        is_aligned,
        unflattens: false,
        dataflow: chain_of(functions),
    };
    let mut recipes = Vec::new();
    for functions in Function::ALL.chunks(20) {
        recipes.push(of_map("map_aligned_1_f32", 4, true, functions));
        recipes.push(of_map("map_masked_1_f64", 2, false, functions));
    }
    for (skeleton, lanes) in [("reduce_rows_dot_f32", 4), ("reduce_columns_dot_f64", 2)] {
        let mut recipe = of_map(skeleton, lanes, true, &[Function::AddScaled, Function::Log]);
        recipe.dataflow.reduced = smallvec![Value::Computed(1), Value::Loaded(0)];
        recipes.push(KernelRecipe { packs: 4, unflattens: true, ..recipe });
    }
    let parts = Parts::for_gpu((9, 0)).expect("the build has kernels");
    let assembler = keel_build::find_nvcc().expect("it was built with nvcc");
    let folder = tempfile::tempdir().unwrap();
    for recipe in recipes {
        let ptx = recipe.assemble(parts).expect("every part is there");
        std::fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
        let mut command = Command::new(&assembler);
        command.args(["-arch=sm_90", "-cubin", "kernel.ptx"]).current_dir(folder.path());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

//! The scheme as docs/tsunami.md defines it: one step at a time, on the whole grid.

use keel_wave::{Description, Grid, Window};

pub struct Plain {
    description: Description,
    depth: Vec<f32>,
    pub h: Vec<f32>,
    m: Vec<f32>,
    n: Vec<f32>,
    pub max_height: Vec<f32>,
    pub arrival: Vec<f32>,
    reached: Vec<bool>,
    pub times: Vec<f64>,
    pub samples: Vec<f32>,
    steps: u32,
}

impl Plain {
    pub fn new(bathymetry: &Grid, description: &Description, h: Vec<f32>) -> Self {
        let (nx, ny, parameters) =
            (bathymetry.geometry.nx, bathymetry.geometry.ny, &description.parameters);
        let to_depth =
            |z: &f32| if *z <= 0.0 { (-z).max(parameters.min_depth as f32) } else { 0.0 };
        let mut depth: Vec<f32> = bathymetry.values.iter().map(to_depth).collect();
        let mut close = |edge: usize, inward: usize| depth[edge] *= f32::from(depth[inward] != 0.0);
        for i in 0..nx {
            close(i, nx + i);
            close((ny - 1) * nx + i, (ny - 2) * nx + i);
        }
        for j in (0..ny).filter(|_| !description.periodic) {
            close(j * nx, j * nx + 1);
            close(j * nx + nx - 1, j * nx + nx - 2);
        }
        let zeros = vec![0.0; nx * ny];
        Self {
            description: description.clone(),
            reached: h.iter().map(|h| h.abs() > parameters.window_height as f32).collect(),
            depth,
            h,
            m: zeros.clone(),
            n: zeros.clone(),
            max_height: zeros,
            arrival: vec![-1.0; nx * ny],
            times: Vec::new(),
            samples: Vec::new(),
            steps: 0,
        }
    }

    /// `rise` is added to the heights after the gauges have been sampled.
    pub fn step(&mut self, rise: Option<&Vec<f32>>) {
        let Self { description, depth, h, m, n, .. } = self;
        let (grid, parameters, dt) =
            (description.geometry, &description.parameters, description.time_step);
        let (nx, ny, t) = (grid.nx, grid.ny, f64::from(self.steps) * dt);
        let [dx, dy] =
            [grid.lon_step(), grid.lat_step()].map(|degrees| 6_384_000.0 * degrees.to_radians());
        let latitude =
            |j: usize, offset: f64| (grid.lat(j) + offset * grid.lat_step()).to_radians();
        let is_side = |i: usize| !description.periodic && (i == 0 || i == nx - 1);
        let is_interior = |i: usize, j: usize| !is_side(i) && j > 0 && j < ny - 1;
        let before = |k: usize| if k.is_multiple_of(nx) { k + nx - 1 } else { k - 1 };
        let after = |k: usize| if k % nx == nx - 1 { k + 1 - nx } else { k + 1 };
        let threshold = match parameters.arrival_height {
            share if share < 0.0 => (-share * description.peak_uplift) as f32,
            height => height as f32,
        };
        self.steps += 1;

        if t % parameters.gauge_interval < dt && !description.gauges.accepted.is_empty() {
            self.times.push(t);
            self.samples
                .extend(description.gauges.accepted.iter().map(|g| g.factor * h[g.j * nx + g.i]));
        }
        h.iter_mut().zip(rise.into_iter().flatten()).for_each(|(h, rise)| *h += rise);

        for j in 0..ny {
            let cosine = latitude(j, 0.5).cos();
            let (east, north) = ((dt / (cosine * dx)) as f32, (dt / dy) as f32);
            let south = (dt * latitude(j, -0.5).cos() / (cosine * dy)) as f32;
            for (i, k) in (0..nx).zip(j * nx..).filter(|(_, k)| depth[*k] != 0.0) {
                if is_interior(i, j) {
                    let new = south.mul_add(
                        n[k - nx],
                        (-north).mul_add(n[k], east.mul_add(m[before(k)] - m[k], h[k])),
                    );
                    if threshold != 0.0 && self.arrival[k] < 0.0 && new.abs() > threshold {
                        (self.arrival[k], self.reached[k]) = (t as f32, true);
                    }
                    h[k] = if new.abs() < parameters.zero_height as f32 { 0.0 } else { new };
                    self.reached[k] |= h[k].abs() > parameters.window_height as f32;
                    if h[k] > self.max_height[k] {
                        self.max_height[k] = h[k];
                    }
                    continue;
                }
                let m_inside = if i == 0 { m[k] } else { m[before(k)] };
                let (a, b, positive_enters) = if j == 0 || j == ny - 1 {
                    let b = if is_side(i) { m_inside } else { 0.5 * (m[k] + m[before(k)]) };
                    (if j == 0 { n[k] } else { n[k - nx] }, b, j == 0)
                } else {
                    (m_inside, 0.5 * (n[k] + n[k - nx]), i == 0)
                };
                let size =
                    a.mul_add(a, b * b).sqrt() * (1.0 / (9.81 * f64::from(depth[k])).sqrt()) as f32;
                h[k] = if (positive_enters && a > 0.0) || (!positive_enters && a < 0.0) {
                    -size
                } else {
                    size
                };
            }
        }

        let faces = nx - usize::from(!description.periodic);
        let is_open = |a: usize, b: usize| depth[a] != 0.0 && depth[b] != 0.0;
        for j in 0..ny {
            let gain = (0.5 * 9.81 * dt / (latitude(j, 0.5).cos() * dx)) as f32;
            let turn = (0.5 * dt * 7.29e-5 * latitude(j, 0.5).sin()) as f32;
            for (i, k) in (0..faces).zip(j * nx..).filter(|(_, k)| is_open(*k, after(*k))) {
                m[k] = (gain * (depth[k] + depth[after(k)])).mul_add(h[k] - h[after(k)], m[k]);
                if parameters.coriolis && is_interior(i, j) {
                    m[k] =
                        turn.mul_add((n[k] + n[k - nx]) + (n[after(k)] + n[after(k) - nx]), m[k]);
                }
            }
        }
        for j in 0..ny - 1 {
            let gain = (0.5 * 9.81 * dt / dy) as f32;
            let turn = (-0.5 * dt * 7.29e-5 * latitude(j, 1.0).sin()) as f32;
            for (i, k) in (0..nx).zip(j * nx..).filter(|(_, k)| is_open(*k, k + nx)) {
                n[k] = (gain * (depth[k] + depth[k + nx])).mul_add(h[k] - h[k + nx], n[k]);
                if parameters.coriolis && is_interior(i, j) {
                    n[k] =
                        turn.mul_add((m[k] + m[before(k)]) + (m[k + nx] + m[before(k) + nx]), n[k]);
                }
            }
        }
    }

    pub fn window(&self) -> Window {
        let (nx, ny) = (self.description.geometry.nx, self.description.geometry.ny);
        if self.description.periodic {
            return Window { i: 0, j: 1, nx, ny: ny - 2 };
        }
        let span = |coordinate: &dyn Fn(usize) -> usize, size: usize| {
            let reached = || (0..nx * ny).filter(|k| self.reached[*k]).map(coordinate);
            let first = reached().min().unwrap().saturating_sub(2).max(1);
            (first, (reached().max().unwrap() + 2).min(size - 2) + 1 - first)
        };
        let ((i, nx), (j, ny)) = (span(&|k| k % nx, nx), span(&|k| k / nx, ny));
        Window { i, j, nx, ny }
    }
}

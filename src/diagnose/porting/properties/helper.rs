//! Adds a function that asks for an attribute of whichever device a cudaDeviceProp describes.

use crate::diagnose::porting::names::Names;
use crate::diagnose::porting::ports::{Left, Port};
use crate::diagnose::porting::splice::Splice;
use crate::diagnose::porting::syntax::{Span, Word};
use crate::observe::sources::{Code, Presence};

pub(crate) const HELPER: &str = "device_attribute_of";

/// The instances of a GPU that MIG has divided share an address, so the UUID is compared as well.
const DEFINITION: &str = "\
/* CUDA 13 removed some fields of cudaDeviceProp, so this asks the device that the struct describes. */
static inline int device_attribute_of(struct cudaDeviceProp wanted, enum cudaDeviceAttr attribute) {
    struct cudaDeviceProp seen;
    int device = 0, value = 0;
    for (cudaGetDeviceCount(&device); device-- > 0;)
        if (cudaGetDeviceProperties(&seen, device) == cudaSuccess && seen.pciBusID == wanted.pciBusID &&
            !__builtin_memcmp(&seen.uuid, &wanted.uuid, sizeof seen.uuid))
            cudaDeviceGetAttribute(&value, attribute, device);
    return value;
}";

/// The function's definitions in one file. The reads must be given in the order of the file.
#[derive(Default)]
pub(crate) struct Helper {
    /// These are the ends of the lines after which a function can be defined.
    places: Option<Vec<usize>>,
    /// This is the latest definition, with the `#if` branch in which it can be called.
    latest: Option<(Span, Vec<Splice>)>,
}

impl Helper {
    /// Returns the splices that define the function before a read.
    pub(crate) fn definition_for(&mut self, read: Word, names: &Names) -> Port {
        let code = read.code;
        let places = self.places.get_or_insert_with(|| {
            let existing = code.text.find(&format!("int {HELPER}("));
            self.latest = existing.map(|at| (at..code.section_at(at).end, Vec::new()));
            places_for_functions(code)
        });
        if let Some((_, splices)) = self.latest.as_ref().filter(|it| it.0.contains(&read.start)) {
            return Ok(splices.clone());
        }
        let place = place_before(read, places).ok_or_else(|| {
            Left::because("there is no place for a function that looks the device up")
        })?;
        let section = code.section_at(place);
        let may_meet_another =
            self.latest.is_some() || code.file.is_header() || names.header_reads_lost_field;
        let definition = match may_meet_another {
            true => format!(
                "#ifndef DEVICE_ATTRIBUTE_OF\n#define DEVICE_ATTRIBUTE_OF\n{DEFINITION}\n#endif"
            ),
            false => DEFINITION.to_owned(),
        };
        let splices = vec![match place {
            0 => Splice::insert(code.file.start_of_text(), format!("{definition}\n\n")),
            _ => Splice::insert(place, format!("\n\n{definition}")),
        }];
        self.latest = Some((section, splices.clone()));
        Ok(splices)
    }
}

fn place_before(read: Word, places: &[usize]) -> Option<usize> {
    const MOST_TRIED: usize = 200;
    let code = read.code;
    let earlier = places[..places.partition_point(|it| *it <= read.start)].iter();
    let mut candidates = earlier.rev().take(MOST_TRIED).copied();
    let place = candidates.find(|&it| code.section_at(it).contains(&read.start))?;
    // An #if around the read may keep CUDA out of builds that have none.
    let is_under_own_if = read.presence() < code.presence_at(place + 1);
    (!is_under_own_if || code.file.path.extension() == Some("cu")).then_some(place)
}

/// Lists the start of the file, and the end of each line that completes something at file scope.
fn places_for_functions(code: &Code) -> Vec<usize> {
    let mut places = vec![0];
    let (mut depth, mut is_complete, mut start) = (0, true, 0);
    for line in code.text.split_inclusive('\n') {
        let (written, end) = (line.trim_end(), code.span_of_line(code.line_at(start)).end);
        let last = start + written.len();
        let is_live = code.presence_at(start) != Presence::Never;
        if is_live && !written.is_empty() && !code.is_in_directive(last - 1) {
            depth += written.matches('{').count() as isize - written.matches('}').count() as isize;
            is_complete = written.ends_with([';', '}']);
        }
        let rest = code.file.text.get(last..end).unwrap_or("\\").trim();
        let ends_plainly = rest.is_empty() || (rest.starts_with("//") && !rest.ends_with('\\'));
        if depth == 0
            && is_complete
            && ends_plainly
            && !written.is_empty()
            && !written.ends_with('\\')
        {
            places.push(end);
        }
        start += line.len();
    }
    places
}
